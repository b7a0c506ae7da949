// A dense layer's forward pass, backward pass and update. model/network.py says the same in NumPy.
#pragma once

#include "activation.h"
#include "batch.h"
#include "draws.h"
#include "norm.h"
#include "product.h"

enum { CACHED_WEIGHTS = 1 << 18 };

INLINE size_t weight_index(const Layer *layer, int panel, int row) {
    return ((size_t)panel * (size_t)layer->rows + (size_t)row) * BLOCK;
}

// The gradient at W h + b, which a norm leaves in place of those sums.
INLINE Sheet linear_delta(const Layer *layer) { return layer->norm.kind ? layer->sums : layer->delta; }

// Turns W h + b, in place, into the layer's output: the bypass, activation and unit dropout.
INLINE void activate_as(Activation activation, const Batch *batch, int index, int panel, Span rows) {
    const Network *network = batch->network;
    const Layer *layer = &network->layers[index];
    float gain = batch->steps[index].gain;
    bool dropout = batch->training && network->dropout_below, bypass = layer->bypass;
    int width = panel_width(layer->outputs, panel);
    for (int row = rows.begin; row < rows.end; row++) {
        float *out = values_at(batch, layer->output, panel, row);
        const float *in = bypass ? values_at(batch, layer->input, panel, row) : ZEROS;
        uvec words[BLOCK / LANES];
        if (dropout) {
            uint32_t image = batch->call->seen + (uint32_t)(batch->first + row);
            UNROLL for (int i = 0; i < BLOCK; i += 2 * LANES)
                draw_words(network->seed, purpose_key(PURPOSE_DROPOUT, index), image,
                           panel * BLOCK + i, words + i / LANES);
        }
        uint64_t nonzero = 0;
        for (int i = 0; i < width; i += LANES) {
            vec z = gain != 0.0f ? gain * load(out + i) : splat(0.0f);
            if (bypass) z += load(in + i);
            Activated unit = activated(activation, z);
            ivec kept = lanes_from(i) < width;
            if (dropout) {
                kept &= words[i / LANES] >= network->dropout_below;
                unit.value *= network->dropout_scale;
                unit.slope *= network->dropout_scale;
            }
            if (activation != RELU && batch->training)
                store(values_at(batch, layer->slope, panel, row) + i, where(kept, unit.slope));
            vec h = where(kept, unit.value);
            store(out + i, h);
            nonzero |= nonzero_bits(h) << i;
        }
        *nonzero_at(batch, layer->output, panel, row) = nonzero;
    }
}

static void activate(const Batch *batch, int index, int panel, Span rows) {
    Activation activation = batch->network->activation;
    if (activation == RELU) activate_as(RELU, batch, index, panel, rows);
    else activate_as(activation, batch, index, panel, rows);
}

// The update reads the input by columns, so it needs the nonzero bits that way round too.
static void mark_columns(const Batch *batch, const Layer *layer, const Member *me) {
    int across = panels(layer->inputs);
    Span blocks = share_of(me, panels(batch->size) * across);
    for (int block = blocks.begin; block < blocks.end; block++) {
        int row = block / across * BLOCK;
        transpose_bits(nonzero_at(batch, layer->input, block % across, row), batch->size - row,
                       layer->input.by_column + (size_t)block * BLOCK);
    }
}

static void forward(const Batch *batch, int index, const Member *me) {
    const Layer *layer = &batch->network->layers[index];
    bool open = batch->steps[index].gain != 0.0f;
    bool normed = open && layer->norm.kind;
    // A small layer's weights stay in this core's cache, but half its input is in another's.
    bool cached = layer->inputs * layer->outputs <= CACHED_WEIGHTS;
    if (open && batch->training) mark_columns(batch, layer, me);
    for (int panel = 0; panel < panels(layer->outputs); panel++) {
        Span rows = share_of_panel(me, batch->size, layer->outputs, panel);
        if (rows.begin == rows.end) continue;
        float *out = values_at(batch, normed ? layer->sums : layer->output, panel, rows.begin);
        const float *bias = layer->weights + weight_index(layer, panel, layer->rows - 1);
        for (int block = 0; open && block < panels(layer->inputs); block++) {
            const float *weights = layer->weights + weight_index(layer, panel, block * BLOCK);
            int terms = panel_width(layer->inputs, block);
            multiply(&(Product){
                .rows = rows.end - rows.begin,
                .terms = terms,
                .columns = panel_width(layer->outputs, panel),
                .left = values_at(batch, layer->input, block, rows.begin),
                .nonzero = nonzero_at(batch, layer->input, block, rows.begin),
                .right = weights,
                .start = block ? out : bias,
                .start_stride = block ? BLOCK : 0,
                .out = out,
                .ahead = cached ? values_at(batch, layer->input, block + 1, rows.begin)
                                : weights + terms * BLOCK,
            });
        }
        if (index < batch->network->depth - 1 && !normed) activate(batch, index, panel, rows);
    }
}

static void normalise_and_activate(const Batch *batch, int index, Span rows) {
    const Layer *layer = &batch->network->layers[index];
    for (int row = rows.begin; row < rows.end; row++)
        for (int unit = 0; unit < layer->outputs; unit += LANES) {
            vec z = load(cell_at(batch, layer->sums, row, unit));
            store(cell_at(batch, layer->output, row, unit),
                  normalised(scaling_of(&layer->norm, row, unit), z));
        }
    for (int panel = 0; panel < panels(layer->outputs); panel++) activate(batch, index, panel, rows);
}

// Turns delta W^T, in place, into the layer below's delta: the bypass, then that layer's slope.
static void deactivate(const Batch *batch, int index, int panel, Span rows) {
    const Layer *layer = &batch->network->layers[index], *below = layer - 1;
    float gain = batch->steps[index].gain, scale = batch->network->dropout_scale;
    bool bypassed = layer->bypass && panel < panels(layer->outputs);
    bool relu = batch->network->activation == RELU;  // Its output shows where its slope is 1.
    int width = panel_width(layer->inputs, panel);
    for (int row = rows.begin; row < rows.end; row++) {
        float *out = values_at(batch, below->delta, panel, row);
        const float *slopes = values_at(batch, relu ? below->output : below->slope, panel, row);
        uint64_t nonzero = 0;
        for (int i = 0; i < width; i += LANES) {
            vec gradient = gain != 0.0f ? gain * load(out + i) : splat(0.0f);
            if (bypassed) gradient += load(values_at(batch, layer->delta, panel, row) + i);
            vec slope = load(slopes + i);
            vec delta = where(slope != 0.0f, gradient * (relu ? splat(scale) : slope));
            store(out + i, delta);
            nonzero |= nonzero_bits(delta) << i;
        }
        *nonzero_at(batch, below->delta, panel, row) = nonzero;
    }
}

// Transposing each block of weights costs little, and lets this product skip the zero deltas.
static void backward(const Batch *batch, int index, const Member *me) {
    const Layer *layer = &batch->network->layers[index];
    Sheet below = index ? layer[-1].delta : batch->network->gradient;
    bool open = batch->steps[index].gain != 0.0f;
    int blocks = panels(layer->outputs);
    for (int panel = 0; panel < panels(layer->inputs); panel++) {
        Span rows = share_of_panel(me, batch->size, layer->inputs, panel);
        if (rows.begin == rows.end) continue;
        float *out = values_at(batch, below, panel, rows.begin);
        for (int block = 0; open && block < blocks; block++) {
            int terms = panel_width(layer->outputs, block);
            int columns = panel_width(layer->inputs, panel);
            transpose_block(layer->weights + weight_index(layer, block, panel * BLOCK), columns,
                            terms, scratch(me));
            multiply(&(Product){
                .rows = rows.end - rows.begin,
                .terms = terms,
                .columns = columns,
                .left = values_at(batch, linear_delta(layer), block, rows.begin),
                .nonzero = nonzero_at(batch, linear_delta(layer), block, rows.begin),
                .right = scratch(me),
                .start = block ? out : ZEROS,
                .start_stride = block ? BLOCK : 0,
                .out = out,
                .ahead = layer->weights + weight_index(layer, (block + 1) % blocks, panel * BLOCK),
            });
        }
        if (index) deactivate(batch, index, panel, rows);
    }
}

INLINE Update update_at(const Batch *batch, int index, int panel, int row) {
    const Layer *layer = &batch->network->layers[index];
    size_t at = weight_index(layer, panel, row);
    return (Update){layer->weights + at, layer->first + at, layer->second + at,
                    batch->steps[index]};
}

static void update_bias(const Batch *batch, int index, int panel) {
    const Layer *layer = &batch->network->layers[index];
    vec sums[BLOCK / LANES] = {};
    for (int row = 0; row < batch->size; row++)
        UNROLL for (int v = 0; v < BLOCK / LANES; v++)
            sums[v] += load(values_at(batch, linear_delta(layer), panel, row) + v * LANES);
    Update bias = update_at(batch, index, panel, layer->rows - 1);
    UNROLL for (int v = 0; v < BLOCK / LANES; v++)
        apply(batch->network->optimizer, bias.step.decay != 0.0f, bias, v * LANES, sums[v]);
}

// The gradient h^T delta of some inputs within one block. It reaches memory only between the
// blocks of a batch larger than BLOCK.
static void update_weights(const Batch *batch, int index, int panel, Span inputs, float *partial) {
    const Layer *layer = &batch->network->layers[index];
    const uint64_t *nonzero = layer->input.by_column + inputs.begin;
    for (int row = 0; row < batch->size; row += BLOCK, nonzero += panels(layer->inputs) * BLOCK) {
        Product gradient = {
            .rows = inputs.end - inputs.begin,
            .terms = min(BLOCK, batch->size - row),
            .columns = panel_width(layer->outputs, panel),
            .left = cell_at(batch, layer->input, row, inputs.begin),
            .nonzero = nonzero,
            .right = values_at(batch, linear_delta(layer), panel, row),
            .start = row ? partial : ZEROS,
            .start_stride = row ? BLOCK : 0,
            .out = partial,
            .update = update_at(batch, index, panel, inputs.begin),
            .ahead = values_at(batch, layer->input, inputs.begin / BLOCK, row + BLOCK),
        };
        multiply_transposed(&gradient,
                            row + BLOCK < batch->size ? NO_OPTIMIZER : batch->network->optimizer);
    }
}

static void update(const Batch *batch, int index, const Member *me) {
    const Layer *layer = &batch->network->layers[index];
    if (batch->steps[index].gain == 0.0f) return;
    for (int panel = 0; panel < panels(layer->outputs); panel++) {
        Span inputs = share_of_panel(me, layer->inputs, layer->outputs, panel);
        for (int begin = inputs.begin, end; begin < inputs.end; begin = end) {
            end = min(inputs.end, (begin / BLOCK + 1) * BLOCK);
            update_weights(batch, index, panel, (Span){begin, end}, scratch(me));
            if (end == layer->inputs) update_bias(batch, index, panel);
        }
    }
    update_norm(batch, &layer->norm, batch->steps[index], me);
}
