// The distortion and the deskewing that model/transforms.py defines.
#pragma once

#include "draws.h"
#include "kernel.h"

// The draws: six affine ones, the two fields, and the thickness. DRAWS rounds up to whole vectors.
enum { GRID = 7, THICKNESS = 6 + 2 * GRID * GRID, DRAWS = 128 };

// An image's channels, one after another. Just one of these is not null.
typedef struct {
    const uint8_t *bytes;
    const float *floats;
} Image;

// One channel inside a black border, with rows of width + 3. Just one of these is not null.
typedef struct {
    const uint16_t *pairs;  // of bytes
    const float *levels;    // of floats, from 0 to 255 as bytes are
} Framed;

static void draw_distortion(const Network *network, uint32_t number, float draws[DRAWS]) {
    for (int i = 0; i < DRAWS; i += 2 * LANES) {
        uvec words[2];
        draw_words(network->seed, purpose_key(PURPOSE_DISTORTION, 0), number, i, words);
        for (int half = 0, at = i; half < 2; half++, at += LANES)
            store(draws + at, symmetric(words[half]) * load(network->transform.limits + at));
    }
}

INLINE shortvec widened(const uint8_t *bytes) {
    return __builtin_convertvector(*(const bytevec *)bytes, shortvec);
}

// Pairs each pixel with the one below it, inside a black border. One 32-bit load then fetches all
// four neighbours of a point.
static void pair_rows(const uint8_t *restrict image, int height, int width,
                      uint16_t *restrict pairs) {
    for (int y = -1; y <= height; y++, pairs += width + 3) {
        const uint8_t *upper = image + max(0, min(y, height - 1)) * width;
        const uint8_t *lower = image + min(y + 1, height - 1) * width;
        uint16_t inside = (y >= 0 && y < height ? 0x00FF : 0) | (y + 1 < height ? 0xFF00 : 0);
        pairs[0] = pairs[width + 1] = pairs[width + 2] = 0;
        // A row's last vector overlaps the one before it, so as not to read beyond the image.
        for (int next = 0; width >= LANES && next < width; next += LANES) {
            int x = min(next, width - LANES);
            *(shortvec *)(pairs + 1 + x) = (widened(upper + x) | widened(lower + x) << 8) & inside;
        }
        for (int x = 0; width < LANES && x < width; x++)
            pairs[1 + x] = (uint16_t)(upper[x] | lower[x] << 8) & inside;
    }
}

static Framed framed(const Transform *transform, Image image, int channel, float *room) {
    int height = transform->height, width = transform->width, first = channel * height * width;
    if (image.bytes) {
        pair_rows(image.bytes + first, height, width, (uint16_t *)room);
        return (Framed){.pairs = (uint16_t *)room};
    }
    for (int y = -1; y <= height + 1; y++)
        for (int x = -1; x <= width + 1; x++) {
            bool inside = 0 <= y && y < height && 0 <= x && x < width;
            room[(y + 1) * (width + 3) + x + 1] =
                inside ? 255 * image.floats[first + y * width + x] : 0;
        }
    return (Framed){.levels = room};
}

INLINE vec clamp(vec x, float high) {
    x = x > 0.0f ? x : splat(0.0f);
    return x < high ? x : splat(high);
}

INLINE vec byte_of(uvec words, int byte) {
    return __builtin_convertvector((ivec)(words >> 8 * byte & 255), vec);
}

// A vector of points at which the image is sampled.
typedef struct {
    uvec four;  // first the index of each point's upper left neighbour, and then all four of them
    vec right, down;
} Points;

// x and y count from the border's corner.
INLINE Points points_at(int height, int width, vec x, vec y) {
    x = clamp(x, (float)(width + 1));
    y = clamp(y, (float)(height + 1));
    ivec left = __builtin_convertvector(x, ivec), top = __builtin_convertvector(y, ivec);
    return (Points){(uvec)(top * (width + 3) + left), x - __builtin_convertvector(left, vec),
                    y - __builtin_convertvector(top, vec)};
}

// Through memory, since moving each lane in and out of a register costs several times as much.
INLINE void fetch_neighbours(const uint16_t *pairs, Points *points) {
    volatile uint32_t *lanes = (uint32_t *)&points->four;
    UNROLL for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = *(const unaligned_word *)(pairs + lanes[lane]);
}

INLINE vec bilinear(Points at, const vec corners[4]) {
    vec upper = madd(at.right, corners[2] - corners[0], corners[0]);
    vec lower = madd(at.right, corners[3] - corners[1], corners[1]);
    return madd(at.down, lower - upper, upper);
}

// Samples a column of `height` vectors.
INLINE void sample(Framed image, int height, int width, Points *points, float *out) {
    vec corners[4];  // the upper and lower left neighbours, then the right ones
    for (int row = 0; image.pairs && row < height; row++)
        fetch_neighbours(image.pairs, points + row);
    for (int row = 0; image.pairs && row < height; row++) {
        UNROLL for (int i = 0; i < 4; i++) corners[i] = byte_of(points[row].four, i);
        store(out + row * width, bilinear(points[row], corners));
    }
    for (int row = 0; !image.pairs && row < height; row++) {
        UNROLL for (int i = 0; i < 4; i++) {
            const float *shifted = image.levels + i % 2 * (width + 3) + i / 2;
            UNROLL for (int lane = 0; lane < LANES; lane++)
                corners[i][lane] = shifted[points[row].four[lane]];
        }
        store(out + row * width, bilinear(points[row], corners));
    }
}

INLINE vec levels_at(Framed image, int at) {
    if (!image.pairs) return load(image.levels + at);
    return byte_of(__builtin_convertvector(*(const shortvec *)(image.pairs + at), uvec), 0);
}

// Sums over the ink of all the channels.
typedef struct {
    double mass, x, y, xy, yy;
} Moments;

typedef struct {
    float mean_x, mean_y, slant;
} Skew;

// Each lane sums one column, and the columns are added in order, so every target gets the same.
static void add_moments(Framed image, int height, int width, Moments *restrict sums) {
    for (int first = 0; first < width; first += LANES) {
        vec ink = {}, ink_y = {}, ink_yy = {};
        for (int row = 0; row < height; row++) {
            int at = (row + 1) * (width + 3) + 1 + first;
            vec grey = levels_at(image, at);
            float y = (float)row - (float)(height - 1) / 2;
            ink += grey;
            ink_y += grey * y;
            ink_yy += grey * (y * y);
        }
        for (int lane = 0; lane < min(LANES, width - first); lane++) {
            double x = first + lane - (width - 1) / 2.0;
            sums->mass += ink[lane];
            sums->x += ink[lane] * x;
            sums->y += ink_y[lane];
            sums->xy += ink_y[lane] * x;
            sums->yy += ink_yy[lane];
        }
    }
}

static Skew skew_of(Moments sums) {
    double mass = sums.mass > 1 ? sums.mass : 1, mean_x = sums.x / mass, mean_y = sums.y / mass;
    double variance = sums.yy / mass - mean_y * mean_y;
    double slant = (sums.xy / mass - mean_x * mean_y) / (variance > 0.01 ? variance : 0.01);
    return (Skew){(float)mean_x, (float)mean_y, (float)slant};
}

// Both fields' noise, blurred along its rows, for the columns from `first` on.
INLINE void blur_across(const Transform *transform, const float *draws, int first, vec across[]) {
    int stride = ceil_div(transform->width, BLOCK) * BLOCK;
    UNROLL for (int i = 0; i < 2 * GRID; i++)
        UNROLL for (int j = 0; j < GRID; j++)
            across[i] = madd(splat(draws[6 + i * GRID + j]),
                             load(transform->blur_x + j * stride + first), across[i]);
}

INLINE void resample_as(bool distort, bool deskew, const Transform *transform, Framed image,
                        const float *draws, Skew skew, Points *points, float *out) {
    int height = transform->height, width = transform->width;
    float centre_x = (float)(width - 1) / 2, centre_y = (float)(height - 1) / 2;
    // The angle is small, so these series are as good as the functions.
    float angle = distort ? draws[0] : 0, square = angle * angle;
    float sin = angle * (1 - square / 6 * (1 - square / 20));
    float cos = 1 - square / 2 * (1 - square / 12 * (1 - square / 30));
    if (square > 0.05f) sin -= angle * square * square * square / 5040;

    // Right to left, so that what a row's last vector spills into the next row is overwritten.
    for (int first = (width - 1) / LANES * LANES; first >= 0; first -= LANES) {
        vec across[2 * GRID] = {};
        if (distort) blur_across(transform, draws, first, across);
        vec columns = __builtin_convertvector(lanes_from(first), vec) - centre_x;
        for (int row = 0; row < height; row++) {
            vec x = columns, y = splat((float)row - centre_y);
            if (distort) {
                float v = (1 + draws[2]) * y[0];
                vec u = (1 + draws[1]) * x + draws[3] * y[0];
                vec moved_x = splat(draws[4]), moved_y = splat(draws[5]);
                UNROLL for (int i = 0; i < GRID; i++) {
                    vec weight = splat(transform->blur_y[i * height + row]);
                    moved_x = madd(weight, across[i], moved_x);
                    moved_y = madd(weight, across[GRID + i], moved_y);
                }
                x = cos * u - sin * v + moved_x;
                y = sin * u + cos * v + moved_y;
            }
            if (deskew) {
                x = x + skew.slant * y + skew.mean_x;
                y = y + skew.mean_y;
            }
            points[row] = points_at(height, width, x + (centre_x + 1), y + (centre_y + 1));
        }
        sample(image, height, width, points, out + first);
    }
}

INLINE vec larger(vec a, vec b) { return a > b ? a : b; }

// Moves each pixel toward its lightest neighbour, or for a negative amount toward its darkest.
static void thicken(const float *image, int height, int width, float amount, float *out) {
    float sign = amount < 0 ? -1 : 1, share = amount < 0 ? amount / 2 : amount;
    for (int row = 0; row < height; row++)
        for (int first = 0; first < width; first += LANES) {
            const float *at = image + row * width + first;
            ivec columns = lanes_from(first);
            vec left = where(columns > 0, sign * load(at - 1));
            vec right = where(columns < width - 1, sign * load(at + 1));
            vec above = row > 0 ? sign * load(at - width) : splat(0.0f);
            vec below = row < height - 1 ? sign * load(at + width) : splat(0.0f);
            vec own = sign * load(at), around = larger(larger(left, right), larger(above, below));
            store(out + row * width + first, load(at) + share * (larger(own, around) - own));
        }
}

// Leaves the image's levels, from 0 to 255, at the start of the scratch memory.
static void resample(const Network *network, Image image, bool distort, uint32_t number,
                     float *scratch) {
    const Transform *transform = &network->transform;
    int height = transform->height, width = transform->width, channels = transform->channels;
    int room = (height * width / LANES + 2) * LANES;
    float *thin = scratch + channels * room, draws[DRAWS];
    Points *points = (Points *)(thin + room);
    float *frame_room = (float *)(points + height);
    Framed frame = {};
    Moments moments = {};
    // Backwards, so that the first channel is left framed.
    for (int channel = transform->deskew ? channels - 1 : 0; channel >= 0; channel--) {
        frame = framed(transform, image, channel, frame_room);
        if (transform->deskew) add_moments(frame, height, width, &moments);
    }
    Skew skew = skew_of(moments);
    if (distort) draw_distortion(network, number, draws);
    bool thickens = distort && draws[THICKNESS] != 0;
    for (int channel = 0; channel < channels; channel++) {
        float *plane = scratch + channel * height * width, *out = thickens ? thin : plane;
        if (channel) frame = framed(transform, image, channel, frame_room);
        if (!distort) resample_as(false, true, transform, frame, draws, skew, points, out);
        else if (transform->deskew) resample_as(true, true, transform, frame, draws, skew, points, out);
        else resample_as(true, false, transform, frame, draws, skew, points, out);
        if (thickens) thicken(thin, height, width, draws[THICKNESS], plane);
    }
}
