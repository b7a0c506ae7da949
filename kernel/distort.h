// The elastic and affine distortion that distortion.py defines.
#pragma once

#include "draws.h"
#include "kernel.h"

enum { GRID = 7, DRAWS = 128 };  // 6 + 2 * GRID * GRID, rounded up to whole vectors

static void draw_distortion(const Network *network, uint32_t number, float draws[DRAWS]) {
    for (int i = 0; i < DRAWS; i += 2 * LANES) {
        uvec words[2];
        draw_words(network->seed, purpose_key(PURPOSE_DISTORTION, 0), number, i, words);
        for (int half = 0, at = i; half < 2; half++, at += LANES)
            store(draws + at, symmetric(words[half]) * load(network->distortion.limits + at));
    }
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
        _Pragma("clang loop vectorize_width(4) interleave_count(1)")
        for (int x = 0; x < width; x++)
            pairs[1 + x] = (uint16_t)(upper[x] | lower[x] << 8) & inside;
    }
}

INLINE vec clamp(vec x, float high) {
    ivec over = x > high;
    return where(~over & (x > 0.0f), x) + where(over, splat(high));
}

INLINE vec byte_of(uvec words, int byte) {
    return __builtin_convertvector((ivec)(words >> 8 * byte & 255), vec);
}

// x and y count from the border's corner.
INLINE vec bilinear(const uint16_t *pairs, int height, int width, vec x, vec y) {
    x = clamp(x, (float)(width + 1));
    y = clamp(y, (float)(height + 1));
    ivec left = __builtin_convertvector(x, ivec), top = __builtin_convertvector(y, ivec);
    ivec at = top * (width + 3) + left;
    uvec four;
    UNROLL for (int lane = 0; lane < LANES; lane++)
        four[lane] = *(const unaligned_word *)(pairs + at[lane]);
    vec right = x - __builtin_convertvector(left, vec);
    vec down = y - __builtin_convertvector(top, vec);
    vec upper = madd(right, byte_of(four, 2) - byte_of(four, 0), byte_of(four, 0));
    vec lower = madd(right, byte_of(four, 3) - byte_of(four, 1), byte_of(four, 1));
    return madd(down, lower - upper, upper);
}

// Writes the image's grey levels to the start of the scratch memory, and uses the rest too.
static void distort(const Network *network, const uint8_t *image, uint32_t number, float *scratch) {
    const Distortion *shape = &network->distortion;
    int height = shape->height, width = shape->width, stride = ceil_div(width, BLOCK) * BLOCK;
    uint16_t *pairs = (uint16_t *)(scratch + height * width + LANES);
    pair_rows(image, height, width, pairs);
    float draws[DRAWS];
    draw_distortion(network, number, draws);
    float angle = draws[0], square = angle * angle;  // small, so these series are exact in float32
    float sin = angle * (1 - square / 6 * (1 - square / 20));
    float cos = 1 - square / 2 * (1 - square / 12 * (1 - square / 30));
    float centre_x = (float)(width - 1) / 2, centre_y = (float)(height - 1) / 2;

    // Right to left, so that what a row's last vector spills into the next row is overwritten.
    for (int first = (width - 1) / LANES * LANES; first >= 0; first -= LANES) {
        vec across[2 * GRID] = {};  // both fields' noise, blurred along its rows
        UNROLL for (int i = 0; i < 2 * GRID; i++)
            UNROLL for (int j = 0; j < GRID; j++)
                across[i] = madd(splat(draws[6 + i * GRID + j]),
                                 load(shape->blur_x + j * stride + first), across[i]);
        vec x = __builtin_convertvector(lanes_from(first), vec) - centre_x;
        for (int row = 0; row < height; row++) {
            float y = (float)row - centre_y, v = (1 + draws[2]) * y;
            vec u = (1 + draws[1]) * x + draws[3] * y;
            vec moved_x = splat(draws[4]), moved_y = splat(draws[5]);
            UNROLL for (int i = 0; i < GRID; i++) {
                vec weight = splat(shape->blur_y[i * height + row]);
                moved_x = madd(weight, across[i], moved_x);
                moved_y = madd(weight, across[GRID + i], moved_y);
            }
            vec source_x = cos * u - sin * v + moved_x + (centre_x + 1);
            vec source_y = sin * u + cos * v + moved_y + (centre_y + 1);
            vec grey = bilinear(pairs, height, width, source_x, source_y);
            store(scratch + row * width + first, grey);
        }
    }
}
