// Threefry-2x32 with 20 rounds, word for word as in draws.py.
#pragma once

#include "vector.h"

enum { PURPOSE_DROPOUT = 5, PURPOSE_DISTORTION = 6 };

INLINE uint32_t purpose_key(uint32_t purpose, int layer) { return purpose << 16 | (uint32_t)layer; }

// Words `first` to `first + 2 * LANES` of one row of a stream. `first` is even.
INLINE void draw_words(uint32_t seed, uint32_t purpose, uint32_t row, int first, uvec words[2]) {
    static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t keys[3] = {seed, purpose, seed ^ purpose ^ 0x1BD11BDA};
    uvec a = row + keys[0], b = (uvec)lanes_from(first / 2) + keys[1];
    UNROLL for (uint32_t round = 0; round < 20; round++) {
        a += b;
        b = (b << rotations[round % 8] | b >> (32 - rotations[round % 8])) ^ a;
        if (round % 4 == 3) {
            uint32_t injection = round / 4 + 1;
            a += keys[injection % 3];
            b += keys[(injection + 1) % 3] + injection;
        }
    }
    words[0] = __builtin_shufflevector(a, b, ZIP_LOW);
    words[1] = __builtin_shufflevector(a, b, ZIP_HIGH);
}

// Uniform between -1 and 1.
INLINE vec symmetric(uvec words) {
    return (__builtin_convertvector((ivec)(words >> 8), vec) - (0x1p23f - 0.5f)) * 0x1p-23f;
}
