// A convolution's arithmetic for one image: its sums, and the gradients of its filters and input.
//
// Going forward, vectors run over the filters, and the positions of a pool stay in registers, so
// only the winner is stored. Three deltas in four are then zero, and ReLU zeroes more. So going
// back, vectors run along a window's rows, and only the other deltas are visited.
#pragma once

#include "norm.h"

enum { FILTER_VECTORS = 2, LISTED = 64 };

INLINE float *input_of(const Convolution *c, ptrdiff_t image) {
    return c->input + image * c->input_size;
}

INLINE uint8_t *winners_of(const Convolution *c, ptrdiff_t image) {
    return c->winners + image * c->norm.sums.image;
}

typedef vec WindowSums[WINDOWS][FILTER_VECTORS];

INLINE void keep_winners(const Convolution *c, int pool, int vectors, WindowSums sums, float *out,
                         uint8_t *winners) {
    UNROLL for (int first = 0; first < WINDOWS; first += pool)
        UNROLL for (int v = 0; v < vectors; v++) {
            vec best = sums[first][v];
            ivec winner = 0;
            UNROLL for (int place = 1; place < pool; place++) {
                ivec wins = sums[first + place][v] > best;
                best = (vec)((wins & (ivec)sums[first + place][v]) | (~wins & (ivec)best));
                winner = (wins & place) | (~wins & winner);
            }
            ptrdiff_t at = first / pool * c->norm.stride + v * LANES;
            store(out + at, best);
            if (pool > 1) *(bytevec *)(winners + at) = __builtin_convertvector(winner, bytevec);
        }
}

// The sums of a few filters at every position, WINDOWS at a time.
INLINE void convolve_filters(const Convolution *c, int image, int filter, int vectors) {
    const float *input = input_of(c, image);
    ptrdiff_t stride = c->norm.stride, terms = c->terms, step = WINDOWS / c->pool * stride;
    float *out = map_at(c->norm.sums, image, filter);
    uint8_t *winners = winners_of(c, image) + filter;
    for (int first = 0; first < c->norm.positions * c->pool; first += WINDOWS) {
        const float *windows[WINDOWS], *weights = c->weights + filter;
        WindowSums sums;
        UNROLL for (int w = 0; w < WINDOWS; w++) {
            windows[w] = input + c->corners[first + w];
            UNROLL for (int v = 0; v < vectors; v++)
                sums[w][v] = load(weights + terms * stride + v * LANES);
        }
        for (ptrdiff_t term = 0; term < terms; term++, weights += stride) {
            ptrdiff_t offset = c->offsets[term];
            UNROLL for (int w = 0; w < WINDOWS; w++)
                UNROLL for (int v = 0; v < vectors; v++)
                    sums[w][v] =
                        madd(splat(windows[w][offset]), load(weights + v * LANES), sums[w][v]);
        }
        if (c->pool == 4) keep_winners(c, 4, vectors, sums, out, winners);
        else if (c->pool == 2) keep_winners(c, 2, vectors, sums, out, winners);
        else keep_winners(c, 1, vectors, sums, out, winners);
        out += step, winners += step;
    }
}

__attribute__((noinline)) static void convolve(const Convolution *shared, int image) {
    const Convolution c = *shared;  // No store can change a copy, so it stays in registers.
    int filter = 0;
    for (; filter + LANES < c.norm.units; filter += 2 * LANES) convolve_filters(&c, image, filter, 2);
    if (filter < c.norm.units) convolve_filters(&c, image, filter, 1);
}

// A window is cut into pieces of one vector, none of which spans two of its rows.
INLINE int pieces_of(const Convolution *c) {
    return c->terms / c->row_length * ceil_div(c->row_length, LANES);
}

INLINE Span terms_of_piece(const Convolution *c, int piece) {
    int per_row = ceil_div(c->row_length, LANES), row = piece / per_row * c->row_length;
    int first = row + piece % per_row * LANES;
    return (Span){first, min(first + LANES, row + c->row_length)};
}

// Calls the function for even parts of `count`, each with a width that the compiler knows.
#define IN_PARTS(count, function, ...)                                              \
    for (int done = 0, left = ceil_div(count, MOST_SUMS); left; left--) {           \
        int part = ceil_div(count - done, left);                                    \
        UNROLL for (int width = 1; width <= MOST_SUMS; width++) if (width == part)  \
            function(__VA_ARGS__, done, width);                                     \
        done += part;                                                               \
    }

// The gradient as [terms][stride], for short rows. Every position counts, with its delta or zero.
INLINE void add_by_term(const Convolution *c, int image, float *gradient, int first, int width) {
    ptrdiff_t stride = c->norm.stride, offsets[MOST_SUMS];
    UNROLL for (int t = 0; t < width; t++) offsets[t] = c->offsets[first + t];
    for (int filter = 0; filter < c->norm.units; filter += LANES) {
        const float *deltas = map_at(c->norm.sums, image, filter);
        const uint8_t *winners = winners_of(c, image) + filter;
        const int32_t *corner = c->corners;
        float *out = gradient + first * stride + filter;
        vec sums[MOST_SUMS];
        UNROLL for (int t = 0; t < width; t++) sums[t] = load(out + t * stride);
        for (ptrdiff_t at = 0; at < c->norm.positions * stride; at += stride) {
            ivec winner = __builtin_convertvector(*(const bytevec *)(winners + at), ivec);
            vec deltas_here = load(deltas + at);
            for (int place = 0; place < c->pool; place++, winner -= 1) {
                vec delta = where(winner == 0, deltas_here);
                const float *window = opaque(input_of(c, image) + *corner++);
                UNROLL for (int t = 0; t < width; t++)
                    sums[t] = madd(splat(window[offsets[t]]), delta, sums[t]);
            }
        }
        UNROLL for (int t = 0; t < width; t++) store(out + t * stride, sums[t]);
    }
}

// Some positions' deltas that are not zero, for one filter, each with the window that won.
typedef struct {
    int count;
    int32_t corners[LISTED];
    float deltas[LISTED];
} List;

INLINE void list_deltas(const Convolution *c, int image, int filter, Span positions, List *list) {
    const float *deltas = map_at(c->norm.sums, image, filter);
    const uint8_t *winners = winners_of(c, image) + filter;
    ptrdiff_t count = 0;
    for (ptrdiff_t at = positions.begin; at < positions.end; at++) {
        float delta = list->deltas[count] = deltas[at * c->norm.stride];
        list->corners[count] = c->corners[at * c->pool + winners[at * c->norm.stride]];
        count += __builtin_bit_cast(uint32_t, delta) << 1 != 0;
    }
    list->count = (int)count;
}

// The gradient as [filters][pieces], for long rows. Lanes past a row's end are never read.
INLINE void add_by_filter(const Convolution *c, const float *input, const List *lists, int filters,
                          float *gradient, int first, int width) {
    ptrdiff_t offsets[MOST_SUMS], size = pieces_of(c) * LANES;
    UNROLL for (int p = 0; p < width; p++) offsets[p] = c->offsets[terms_of_piece(c, first + p).begin];
    for (int filter = 0; filter < filters; filter++) {
        const List *list = lists + filter;
        float *out = gradient + filter * size + first * LANES;
        vec sums[MOST_SUMS];
        UNROLL for (int p = 0; p < width; p++) sums[p] = load(out + p * LANES);
        for (int i = 0; i < list->count; i++) {
            const float *window = opaque(input + list->corners[i]);
            UNROLL for (int p = 0; p < width; p++)
                sums[p] = madd(splat(list->deltas[i]), load(window + offsets[p]), sums[p]);
        }
        UNROLL for (int p = 0; p < width; p++) store(out + p * LANES, sums[p]);
    }
}

// Adds an image's gradient of the filters to a group's. The bias's comes first.
__attribute__((noinline)) static void add_filter_gradient(const Convolution *shared, int image,
                                                          float *gradient, List *lists) {
    const Convolution copy = *shared, *c = &copy;
    int positions = c->norm.positions, filters = c->norm.units, stride = c->norm.stride;
    for (int filter = 0; filter < filters; filter += LANES) {
        const float *deltas = map_at(c->norm.sums, image, filter);
        vec sum = load(gradient + filter);
        for (ptrdiff_t at = 0; at < positions; at++) sum += load(deltas + at * stride);
        store(gradient + filter, sum);
    }
    gradient += stride;
    if (!c->by_filter) {
        IN_PARTS(c->terms, add_by_term, c, image, gradient)
        return;
    }
    // A few positions at a time keep their windows in the first-level cache.
    int band = ceil_div(positions, ceil_div(positions, LISTED));
    for (int begin = 0; begin < positions; begin += band) {
        Span some = {begin, min(positions, begin + band)};
        for (int filter = 0; filter < filters; filter++)
            list_deltas(c, image, filter, some, lists + filter);
        IN_PARTS(pieces_of(c), add_by_filter, c, input_of(c, image), lists, filters, gradient)
    }
}

// The filters, of up to BLOCK, whose delta is not zero and whose pool was won at this place.
INLINE uint64_t live_filters(const float *deltas, const uint8_t *winners, int count, int place) {
    uint64_t live = 0;
    for (int i = 0; i < count; i += LANES) {
        ivec winner = __builtin_convertvector(*(const bytevec *)(winners + i), ivec);
        live |= nonzero_bits(where(winner == place, load(deltas + i))) << i;
    }
    return live;
}

INLINE void add_to_windows(const Convolution *c, int image, float *gradient, int first, int width) {
    ptrdiff_t offsets[MOST_SUMS], size = pieces_of(c) * LANES;
    UNROLL for (int p = 0; p < width; p++) offsets[p] = c->offsets[terms_of_piece(c, first + p).begin];
    for (int block = 0; block < c->norm.units; block += BLOCK) {
        const float *deltas = map_at(c->norm.sums, image, block);
        const float *filters = c->transposed + block * size + first * LANES;
        const uint8_t *winners = winners_of(c, image) + block;
        int count = min(BLOCK, c->norm.units - block);
        for (int position = 0; position < c->norm.positions; position++) {
            for (int place = 0; place < c->pool; place++) {
                uint64_t live = live_filters(deltas, winners, count, place);
                if (!live) continue;
                vec sums[MOST_SUMS] = {};
                for (; live; live &= live - 1) {
                    ptrdiff_t filter = __builtin_ctzll(live);
                    const float *weights = opaque(filters + filter * size);
                    UNROLL for (int p = 0; p < width; p++)
                        sums[p] = madd(splat(deltas[filter]), load(weights + p * LANES), sums[p]);
                }
                float *window = gradient + c->corners[position * c->pool + place];
                UNROLL for (int p = 0; p < width; p++)
                    store(window + offsets[p], load(window + offsets[p]) + sums[p]);
            }
            deltas += c->norm.stride, winners += c->norm.stride;
        }
    }
}

// Writes the gradient at an image's input, laid out as the input is.
__attribute__((noinline)) static void input_gradient(const Convolution *shared, int image,
                                                     float *gradient) {
    const Convolution copy = *shared, *c = &copy;
    for (int at = 0; at < c->input_size; at += LANES) store(gradient + at, splat(0.0f));
    IN_PARTS(pieces_of(c), add_to_windows, c, image, gradient)
}
