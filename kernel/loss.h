// Softmax cross-entropy, with the two functions that it needs from a maths library.
#pragma once

#include "batch.h"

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

// ln x for x >= 1, as n ln 2 + 2 atanh((m - 1) / (m + 1)) with m between 1 and 2.
INLINE float logarithm(float x) {
    int n = 0;
    for (; x >= 2.0f; n++) x *= 0.5f;
    float s = (x - 1.0f) / (x + 1.0f), series = 0.0f;
    UNROLL for (int k = 15; k > 0; k -= 2) series = series * (s * s) + 1.0f / (float)k;
    return (float)n * 0.693147181f + 2.0f * s * series;
}

// Writes each image's loss, and the gradient of the batch's mean loss with respect to its logits.
static void cross_entropy(const Batch *batch, const Member *me) {
    const Layer *last = &batch->network->layers[batch->network->depth - 1];
    const Job *job = batch->job;
    int classes = last->outputs;
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        float top = *cell_at(batch, last->output, row, 0), total = 0.0f;
        for (int c = 1; c < classes; c++) {
            float logit = *cell_at(batch, last->output, row, c);
            top = logit > top ? logit : top;
        }
        for (int c = 0; c < classes; c += LANES) {
            vec odds = exponential(load(cell_at(batch, last->output, row, c)) - top);
            odds = where(lanes_from(c) < classes, odds);
            store(cell_at(batch, last->delta, row, c), odds);
            UNROLL for (int lane = 0; lane < LANES; lane++) total += odds[lane];
        }
        int label = job->labels[job->order[batch->first + row]];
        for (int c = 0; c < classes; c += LANES) {
            float *delta = cell_at(batch, last->delta, row, c);
            vec target = where(lanes_from(c) == label, splat(1.0f));
            store(delta, (load(delta) / total - target) / (float)batch->size);
        }
        mark_row(batch, last->delta, classes, row);
        job->results[batch->first + row] =
            logarithm(total) + (top - *cell_at(batch, last->output, row, label));
    }
}
