// The activations other than ReLU, as model/activations.py defines them, and e^x for them.
#pragma once

#include "kernel.h"
#include "vector.h"

// e^x for x <= 0, as 2^n e^r with |r| <= ln(2) / 2. Results below 1e-37 become zero.
INLINE vec exponential(vec x) {
    ivec in_range = ~(x < -85.0f);
    x = where(in_range, x);
    vec rounder = splat(0x1.8p23f), shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    vec r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, the first exact
    vec series = splat(1.0f);
    UNROLL for (int k = 7; k > 0; k--) series = madd(series * (1.0f / (float)k), r, splat(1.0f));
    return where(in_range, series * (vec)(((uvec)shifted + 127) << 23));
}

typedef struct {
    vec value, slope;
} Activated;

INLINE Activated sigmoid(vec z) {
    vec odds = exponential(-__builtin_elementwise_abs(z));
    vec larger = 1.0f / (1.0f + odds), smaller = odds * larger;
    ivec negative = z < 0.0f;
    return (Activated){where(negative, smaller) + where(~negative, larger), smaller * larger};
}

// Near zero, 2 sigmoid(2z) - 1 would lose its digits to the subtraction, so a series serves there.
INLINE Activated hyperbolic_tangent(vec z) {
    Activated half = sigmoid(2.0f * z);
    vec square = z * z;
    vec series = z * madd(square, madd(square, splat(2.0f / 15), splat(-1.0f / 3)), splat(1.0f));
    ivec small = square < 0.01f;
    vec value = where(small, series) + where(~small, 2.0f * half.value - 1.0f);
    return (Activated){value, 4.0f * half.slope};
}

INLINE Activated gelu(vec z) {
    const float scale = 1.59576912f, cubic = 0.044715f;  // The scale is 2 sqrt(2 / pi).
    Activated gate = sigmoid(scale * z * madd(cubic * z, z, splat(1.0f)));
    vec inner_slope = scale * madd(3 * cubic * z, z, splat(1.0f));
    return (Activated){z * gate.value, madd(z * gate.slope, inner_slope, gate.value)};
}

INLINE Activated activated(Activation activation, vec z) {
    switch (activation) {
        case RELU: return (Activated){.value = where(~(z <= 0.0f), z)};  // It needs no slope.
        case SIGMOID: return sigmoid(z);
        case TANH: return hyperbolic_tangent(z);
        case GELU: return gelu(z);
        default: return (Activated){z, splat(1.0f)};
    }
}
