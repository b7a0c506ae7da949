// Softmax cross-entropy, with the logarithm that it would need from a maths library.
#pragma once

#include "activation.h"
#include "batch.h"

// ln x for x >= 1, as n ln 2 + 2 atanh((m - 1) / (m + 1)) with m between 1 and 2.
INLINE float logarithm(float x) {
    int n = 0;
    for (; x >= 2.0f; n++) x *= 0.5f;
    float s = (x - 1.0f) / (x + 1.0f), series = 0.0f;
    UNROLL for (int k = 15; k > 0; k -= 2) series = series * (s * s) + 1.0f / (float)k;
    return (float)n * 0.693147181f + 2.0f * s * series;
}

// Writes each image's plain and smoothed loss, and the gradient of the latter's mean at its logits.
static void cross_entropy(const Batch *batch, const Member *me) {
    const Layer *last = &batch->network->layers[batch->network->depth - 1];
    const Call *call = batch->call;
    int classes = last->outputs;
    float smoothing = batch->network->smoothing, spread = smoothing / (float)classes;
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        float top = *cell_at(batch, last->output, row, 0), sum = top, total = 0.0f;
        for (int c = 1; c < classes; c++) {
            float logit = *cell_at(batch, last->output, row, c);
            top = logit > top ? logit : top;
            sum += logit;
        }
        for (int c = 0; c < classes; c += LANES) {
            vec odds = exponential(load(cell_at(batch, last->output, row, c)) - top);
            odds = where(lanes_from(c) < classes, odds);
            store(cell_at(batch, last->delta, row, c), odds);
            UNROLL for (int lane = 0; lane < LANES; lane++) total += odds[lane];
        }
        int label = call->labels[call->order[batch->first + row]];
        for (int c = 0; c < classes; c += LANES) {
            float *delta = cell_at(batch, last->delta, row, c);
            vec target = where(lanes_from(c) == label, splat(1.0f - smoothing)) +
                         where(lanes_from(c) < classes, splat(spread));
            store(delta, (load(delta) / total - target) / (float)batch->size);
        }
        mark_row(batch, last->delta, classes, row);
        float right = *cell_at(batch, last->output, row, label);
        float *losses = call->results + 2 * (size_t)(batch->first + row);
        losses[0] = logarithm(total) + (top - right);
        losses[1] = losses[0] + (smoothing * right - spread * sum);
    }
}
