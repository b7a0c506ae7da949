// The one matrix product behind the forward pass and both gradients: out = start + left x right,
// where right is at most BLOCK x BLOCK and so stays in the first-level cache.
//
// Four pixels in five are zero, as are most ReLU outputs and their gradients. A sparse tile visits
// only the nonzero terms; a dense tile shares each load among several rows. Both add a sum's terms
// in rising order, so the choice never changes a result.
#pragma once

#include "optimizer.h"

typedef struct {
    int rows, terms, columns;
    const float *left;        // [rows][BLOCK], or [terms][BLOCK] when transposed
    const uint64_t *nonzero;  // [rows], a bit per term
    const float *right;       // [terms][BLOCK]
    const float *start;       // [rows][start_stride]; a stride of 0 repeats one row
    int start_stride;
    float *out;          // [rows][BLOCK]; unused when an optimiser takes the result
    Update update;       // likewise [rows][BLOCK]
    const float *ahead;  // the block to fetch meanwhile; unused when an optimiser takes the result
} Product;

// What the compiler specialises on.
typedef struct {
    bool transposed;
    Optimizer optimizer;
    bool decays;
} Form;

static const float ZEROS[BLOCK];

INLINE vec left_at(const Product *p, Form form, ptrdiff_t row, ptrdiff_t term) {
    return splat(p->left[form.transposed ? term * BLOCK + row : row * BLOCK + term]);
}

// Each line of the result asks for a line of what comes next, which may be in main memory.
INLINE void fetch_ahead(const Product *p, Form form, ptrdiff_t at) {
    if (form.optimizer) {
        at += 4 * BLOCK;
        __builtin_prefetch(p->update.weights + at);
        __builtin_prefetch(p->update.first + at);
        if (form.optimizer == ADAM) __builtin_prefetch(p->update.second + at);
    } else {
        __builtin_prefetch(p->ahead + (at & (BLOCK * BLOCK - 1)), 0, 2);
    }
}

typedef struct {
    ptrdiff_t row, rows;
    ptrdiff_t column, vectors;
} Tile;

typedef vec Sums[DENSE_ROWS][SPARSE_VECTORS];

INLINE void begin_tile(const Product *p, Form form, Tile tile, Sums sums) {
    UNROLL for (int r = 0; r < tile.rows; r++)
        UNROLL for (int v = 0; v < tile.vectors; v++) {
            ptrdiff_t row = tile.row + r, column = tile.column + v * LANES;
            sums[r][v] = load(p->start + row * p->start_stride + column);
            if (v * LANES % 16 == 0) fetch_ahead(p, form, row * BLOCK + column);
        }
}

INLINE void add_term(const Product *p, Form form, Tile tile, ptrdiff_t term, Sums sums) {
    const float *right = p->right + term * BLOCK + tile.column;
    UNROLL for (int r = 0; r < tile.rows; r++) {
        vec factor = left_at(p, form, tile.row + r, term);
        UNROLL for (int v = 0; v < tile.vectors; v++)
            sums[r][v] = madd(factor, load(right + v * LANES), sums[r][v]);
    }
}

INLINE void finish_tile(const Product *p, Form form, Tile tile, Sums sums) {
    UNROLL for (int r = 0; r < tile.rows; r++)
        UNROLL for (int v = 0; v < tile.vectors; v++) {
            ptrdiff_t at = (tile.row + r) * BLOCK + tile.column + v * LANES;
            if (form.optimizer) apply(form.optimizer, form.decays, p->update, at, sums[r][v]);
            else store(p->out + at, sums[r][v]);
        }
}

INLINE void sparse_tile(const Product *p, Form form, Tile tile) {
    Sums sums;
    begin_tile(p, form, tile, sums);
    uint64_t terms = 0;
    UNROLL for (int r = 0; r < tile.rows; r++) terms |= p->nonzero[tile.row + r];
    for (; terms; terms &= terms - 1) add_term(p, form, tile, __builtin_ctzll(terms), sums);
    finish_tile(p, form, tile, sums);
}

INLINE void dense_tile(const Product *p, Form form, Tile tile) {
    Sums sums;
    begin_tile(p, form, tile, sums);
    for (ptrdiff_t term = 0; term < p->terms; term++) add_term(p, form, tile, term, sums);
    finish_tile(p, form, tile, sums);
}

INLINE bool is_sparse(const Product *p) {
    int nonzeros = 0;
    for (int row = 0; row < p->rows; row += 4) nonzeros += __builtin_popcountll(p->nonzero[row]);
    return nonzeros * 100 < ceil_div(p->rows, 4) * p->terms * SPARSE_PERCENT;
}

// The loops over `width` unroll, which gives each tile a width that the compiler knows.
INLINE void multiply_as(Form form, Product p) {
    int vectors = ceil_div(p.columns, LANES);
    int dense_rows = is_sparse(&p) ? 0 : p.rows - p.rows % DENSE_ROWS, done = 0;
    UNROLL for (int width = DENSE_VECTORS; width > 0; width--)
        for (; done + width <= vectors; done += width)
            for (int row = 0; row < dense_rows; row += DENSE_ROWS)
                dense_tile(&p, form, (Tile){row, DENSE_ROWS, done * LANES, width});
    done = 0;
    UNROLL for (int width = SPARSE_VECTORS; width > 0; width--)
        for (; done + width <= vectors; done += width) {
            int row = dense_rows;
            for (; SPARSE_ROWS > 1 && row + SPARSE_ROWS <= p.rows; row += SPARSE_ROWS)
                sparse_tile(&p, form, (Tile){row, SPARSE_ROWS, done * LANES, width});
            for (; row < p.rows; row++) sparse_tile(&p, form, (Tile){row, 1, done * LANES, width});
        }
}

__attribute__((noinline)) static void multiply(const Product *p) {
    multiply_as((Form){.transposed = false}, *p);
}

__attribute__((noinline)) static void multiply_transposed(const Product *p, Optimizer optimizer) {
    bool decays = p->update.step.decay != 0.0f;
    if (optimizer == NO_OPTIMIZER) multiply_as((Form){true, NO_OPTIMIZER, false}, *p);
    else if (optimizer == SGD && decays) multiply_as((Form){true, SGD, true}, *p);
    else if (optimizer == SGD) multiply_as((Form){true, SGD, false}, *p);
    else if (decays) multiply_as((Form){true, ADAM, true}, *p);
    else multiply_as((Form){true, ADAM, false}, *p);
}

// Rows and columns are rounded up to whole vectors.
static void transpose_block(const float *from, int rows, int columns, float *to) {
    for (int row = 0; row < rows; row += LANES)
        for (int column = 0; column < columns; column += LANES) {
            vec square[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                square[i] = load(from + (row + i) * BLOCK + column);
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++)
                store(to + (column + i) * BLOCK + row, square[i]);
        }
}

// Transposes `rows` words of bits by swapping ever smaller off-diagonal squares.
static void transpose_bits(const uint64_t *from, int rows, uint64_t *to) {
    for (int row = 0; row < BLOCK; row++) to[row] = row < rows ? from[row] : 0;
    uint64_t low = 0xFFFFFFFF;
    UNROLL for (int side = 32; side > 0; side /= 2) {
        for (int corner = 0; corner < BLOCK; corner += 2 * side)
            for (int row = corner; row < corner + side; row++) {
                uint64_t differing = (to[row] >> side ^ to[row + side]) & low;
                to[row] ^= differing << side;
                to[row + side] ^= differing;
            }
        low ^= low << side / 2;
    }
}
