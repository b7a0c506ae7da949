// SGD with momentum and Adam, applied to a gradient that is still in registers.
#pragma once

#include "kernel.h"
#include "vector.h"

typedef enum { NO_OPTIMIZER, SGD, ADAM } Optimizer;

typedef struct {
    float *weights, *first, *second;
    Move move;
} Update;

INLINE vec flush_tiny(vec moment) {
    return where(~(__builtin_elementwise_abs(moment) < 1e-30f), moment);
}

INLINE void apply(Optimizer optimizer, Update to, ptrdiff_t at, vec gradient) {
    gradient *= to.move.gain;
    vec direction;
    if (optimizer == SGD) {
        direction = flush_tiny(madd(splat(0.9f), load(to.first + at), gradient));
        store(to.first + at, direction);
    } else {
        vec first = flush_tiny(madd(splat(0.9f), load(to.first + at), 0.1f * gradient));
        vec second =
            flush_tiny(madd(splat(0.999f), load(to.second + at), 0.001f * gradient * gradient));
        store(to.first + at, first);
        store(to.second + at, second);
        vec root = __builtin_elementwise_sqrt(second);
        direction = first / madd(root, splat(to.move.correction), splat(1e-8f));
    }
    store(to.weights + at, madd(splat(-to.move.rate), direction, load(to.weights + at)));
}
