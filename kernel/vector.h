// The few vector primitives that the kernel is written in. Only this file knows the target.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")

// A tile's sums must fit in the target's registers, and fewer than eight would wait on each other.
// Sparse tiles win below SPARSE_PERCENT nonzeros. WINDOWS and MOST_SUMS size a convolution's tiles.
#if defined(__AVX512F__)
enum { LANES = 16, DENSE_ROWS = 6, DENSE_VECTORS = 4 };
enum { SPARSE_ROWS = 2, SPARSE_VECTORS = 4, SPARSE_PERCENT = 70 };
enum { WINDOWS = 8, MOST_SUMS = 13 };
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
typedef uint16_t lane_bits;
#elif defined(__AVX2__)
enum { LANES = 8, DENSE_ROWS = 6, DENSE_VECTORS = 2 };
enum { SPARSE_ROWS = 1, SPARSE_VECTORS = 8, SPARSE_PERCENT = 90 };
enum { WINDOWS = 4, MOST_SUMS = 10 };
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
typedef uint8_t lane_bits;
#else  // SSE2, NEON and WebAssembly SIMD
enum { LANES = 4, DENSE_ROWS = 4, DENSE_VECTORS = 2 };
enum { SPARSE_ROWS = 1, SPARSE_VECTORS = 8, SPARSE_PERCENT = 90 };
enum { WINDOWS = 4, MOST_SUMS = 10 };
#define LANE_NUMBERS 0, 1, 2, 3
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
typedef uint8_t lane_bits;
#endif

typedef float vec __attribute__((ext_vector_type(LANES), aligned(4)));
typedef int32_t ivec __attribute__((ext_vector_type(LANES), aligned(4)));
typedef uint32_t uvec __attribute__((ext_vector_type(LANES), aligned(4)));
typedef uint16_t shortvec __attribute__((ext_vector_type(LANES), aligned(2)));
typedef uint8_t bytevec __attribute__((ext_vector_type(LANES), aligned(1)));
typedef uint32_t unaligned_word __attribute__((aligned(1)));
typedef bool boolvec __attribute__((ext_vector_type(LANES)));

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE vec splat(float x) { return (vec)x; }
INLINE vec load(const float *from) { return *(const vec *)from; }
INLINE void store(float *to, vec x) { *(vec *)to = x; }
INLINE ivec lanes_from(int first) { return (ivec){LANE_NUMBERS} + first; }

// Hides how a pointer came about, so the compiler adds offsets to it and does not regroup the sum.
INLINE const float *opaque(const float *pointer) {
#if !defined(__wasm__)
    __asm__("" : "+r"(pointer));
#endif
    return pointer;
}

// x where the comparison held, zero elsewhere.
INLINE vec where(ivec held, vec x) { return (vec)(held & (ivec)x); }

// The build forbids contraction, so this is the only place where a product may go unrounded.
INLINE vec madd(vec a, vec b, vec c) {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_elementwise_fma(a, b, c);
#else
    return a * b + c;
#endif
}

// One bit per lane. NaN counts as nonzero, so that skipping zeros cannot hide it.
INLINE uint64_t nonzero_bits(vec x) {
    boolvec nonzero = __builtin_convertvector(x != 0.0f, boolvec);
    return __builtin_bit_cast(lane_bits, nonzero) & ((1u << LANES) - 1);
}

// Transposes a square by zipping its two halves together, log2(LANES) times.
INLINE void transpose(vec rows[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP_HIGH);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

// Denormals cost some CPUs a hundred cycles each. Returns the mode that the caller must restore.
INLINE uint32_t flush_denormals(void) {
#if defined(__x86_64__)
    uint32_t before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(before | 0x8040);
    return before;
#else
    return 0;
#endif
}

INLINE void restore_denormals([[maybe_unused]] uint32_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(mode);
#endif
}

INLINE void spin_once(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
