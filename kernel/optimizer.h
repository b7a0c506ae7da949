// SGD with momentum and Adam, applied to a gradient that is still in registers.
#pragma once

#include "kernel.h"
#include "vector.h"

typedef struct {
    float *weights, *first, *second;
    LayerStep step;
} Update;

INLINE vec flush_tiny(vec moment) {
    return where(~(__builtin_elementwise_abs(moment) < 1e-30f), moment);
}

INLINE void apply(Optimizer optimizer, bool decays, Update to, ptrdiff_t at, vec gradient) {
    gradient *= to.step.gain;
    vec momentum = splat(to.step.momentum), direction;
    if (optimizer == SGD) {
        if (decays) gradient = madd(splat(to.step.decay), load(to.weights + at), gradient);
        direction = flush_tiny(madd(momentum, load(to.first + at), gradient));
        store(to.first + at, direction);
    } else {
        vec first = flush_tiny(madd(momentum, load(to.first + at), to.step.intake * gradient));
        vec second =
            flush_tiny(madd(splat(0.999f), load(to.second + at), 0.001f * gradient * gradient));
        store(to.first + at, first);
        store(to.second + at, second);
        vec root = __builtin_elementwise_sqrt(second);
        direction = first / madd(root, splat(to.step.correction), splat(1e-8f));
    }
    vec weight = load(to.weights + at);
    if (decays && optimizer == ADAM) weight = madd(splat(-to.step.decay), weight, weight);
    store(to.weights + at, madd(splat(-to.step.rate), direction, weight));
}
