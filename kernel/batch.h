// One minibatch, and how to find things in its sheets.
#pragma once

#include "team.h"

typedef struct {
    const Network *network;
    const Call *call;
    int first, size;    // its place in the call's order
    const LayerStep *steps;  // [depth], after those of the convolutions
    bool training;           // whether a backward pass follows
    bool learning;           // and an update
} Batch;

INLINE int panels(int columns) { return ceil_div(columns, BLOCK); }
INLINE int panel_width(int columns, int panel) { return min(BLOCK, columns - panel * BLOCK); }

INLINE size_t row_index(const Batch *batch, int panel, int row) {
    return (size_t)panel * (size_t)batch->network->capacity + (size_t)row;
}

INLINE float *values_at(const Batch *batch, Sheet sheet, int panel, int row) {
    return sheet.values + row_index(batch, panel, row) * BLOCK;
}

INLINE float *cell_at(const Batch *batch, Sheet sheet, int row, int column) {
    return values_at(batch, sheet, column / BLOCK, row) + column % BLOCK;
}

INLINE uint64_t *nonzero_at(const Batch *batch, Sheet sheet, int panel, int row) {
    return sheet.by_row + row_index(batch, panel, row);
}

// Notes which values of a finished row are not zero.
INLINE void mark_row(const Batch *batch, Sheet sheet, int columns, int row) {
    for (int panel = 0; panel < panels(columns); panel++) {
        const float *values = values_at(batch, sheet, panel, row);
        uint64_t nonzero = 0;
        UNROLL for (int i = 0; i < BLOCK; i += LANES)
            nonzero |= nonzero_bits(load(values + i)) << i;
        *nonzero_at(batch, sheet, panel, row) = nonzero;
    }
}
