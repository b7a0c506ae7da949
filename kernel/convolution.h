// The convolutions' phases in a step. A thread takes whole images, so their maps stay in its cache.
#pragma once

#include "activation.h"
#include "filters.h"
#include "images.h"

// A filter's gradient is summed within fixed groups of images, and then over the groups in order,
// so that it does not depend on the threads.
enum { IMAGES_PER_GROUP = 8, MOST_GROUPS = 16 };

INLINE int groups_of(const Batch *batch) {
    return min(MOST_GROUPS, ceil_div(batch->size, IMAGES_PER_GROUP));
}

INLINE float *gradient_of(const Convolution *c, ptrdiff_t group) {
    return c->gradients + group * c->gradient_size;
}

// Writes an image's activated maps where the next layer reads them, without the padding lanes.
INLINE void activate_maps_as(Activation activation, bool normed, const Convolution *c, int image,
                             float *out) {
    const Norm *norm = &c->norm;
    const int32_t *places = c->places;
    ptrdiff_t stride = norm->stride, positions = norm->positions;
    // The last vector goes first, since its zeros spill into the next position.
    for (int filter = (norm->units - 1) / LANES * LANES; filter >= 0; filter -= LANES) {
        const float *z = map_at(norm->sums, image, filter);
        Scaling by = normed ? scaling_of(norm, image, filter) : (Scaling){};
        ivec is_filter = lanes_from(filter) < norm->units;
        for (ptrdiff_t at = 0; at < positions; at++) {
            vec sum = normed ? normalised(by, load(z + at * stride)) : load(z + at * stride);
            store(out + places[at] + filter, where(is_filter, activated(activation, sum).value));
        }
    }
}

// Turns the gradient where the next layer reads an image's maps into their delta.
INLINE void deactivate_maps_as(Activation activation, bool normed, const Convolution *c, int image,
                               const float *gradient) {
    const Norm *norm = &c->norm;
    const int32_t *places = c->places;
    ptrdiff_t stride = norm->stride, positions = norm->positions;
    for (int filter = 0; filter < norm->units; filter += LANES) {
        const float *z = map_at(norm->sums, image, filter);
        float *deltas = map_at(norm->delta, image, filter);
        Scaling by = normed ? scaling_of(norm, image, filter) : (Scaling){};
        ivec is_filter = lanes_from(filter) < norm->units;
        for (ptrdiff_t at = 0; at < positions; at++) {
            vec sum = normed ? normalised(by, load(z + at * stride)) : load(z + at * stride);
            vec above = load(gradient + places[at] + filter);
            vec delta = activation == RELU ? where(~(sum <= 0.0f), above)
                                           : above * activated(activation, sum).slope;
            store(deltas + at * stride, where(is_filter, delta));
        }
    }
}

static void activate_maps(const Batch *batch, const Convolution *c, int image, float *out) {
    Activation activation = batch->network->activation;
    if (activation != RELU) activate_maps_as(activation, c->norm.kind, c, image, out);
    else if (c->norm.kind) activate_maps_as(RELU, true, c, image, out);
    else activate_maps_as(RELU, false, c, image, out);
}

static void deactivate_maps(const Batch *batch, const Convolution *c, int image, const float *above) {
    Activation activation = batch->network->activation;
    if (activation != RELU) deactivate_maps_as(activation, c->norm.kind, c, image, above);
    else if (c->norm.kind) deactivate_maps_as(RELU, true, c, image, above);
    else deactivate_maps_as(RELU, false, c, image, above);
    note_deltas(&c->norm, image);
}

// Finishes the layer below, and takes this one's sums. Past the last, it fills the dense input.
static void convolutions_forward(const Batch *batch, int index, const Member *me) {
    const Convolution *c = batch->network->convolutions + index;
    Span images = share_of(me, batch->size);
    for (int image = images.begin; image < images.end; image++) {
        if (index == batch->network->convolution_count) {
            activate_maps(batch, c - 1, image, scratch(me));
            copy_to_sheet(batch, (Image){.floats = scratch(me)}, 1.0f, 0.0f, image);
            continue;
        }
        if (index) activate_maps(batch, c - 1, image, input_of(c, image));
        else load_image(batch, image, me);
        convolve(c, image);
        note_moments(batch, &c->norm, image);
    }
}

// The squares of a convolution's weights: LANES filters by a piece of their window.
typedef struct {
    int piece, filter;
    Span terms;
} Square;

INLINE Span squares_of(const Convolution *c, const Member *me) {
    return share_of(me, pieces_of(c) * ceil_div(c->norm.units, LANES));
}

INLINE Square square_at(const Convolution *c, int number) {
    int across = ceil_div(c->norm.units, LANES), piece = number / across;
    return (Square){piece, number % across * LANES, terms_of_piece(c, piece)};
}

// Copies the weights as [filters][pieces], in which form they carry deltas back.
static void transpose_filters(const Convolution *c, const Member *me) {
    Span squares = squares_of(c, me);
    for (int number = squares.begin; number < squares.end; number++) {
        Square square = square_at(c, number);
        vec rows[LANES] = {};
        for (ptrdiff_t term = square.terms.begin; term < square.terms.end; term++)
            rows[term - square.terms.begin] = load(c->weights + term * c->norm.stride + square.filter);
        transpose(rows);
        for (ptrdiff_t i = 0; i < LANES; i++)
            store(c->transposed + ((square.filter + i) * pieces_of(c) + square.piece) * LANES, rows[i]);
    }
}

// Takes the gradient at the dense layers' input into the last convolution.
static void enter_convolutions(const Batch *batch, const Member *me) {
    const Network *network = batch->network;
    Span images = share_of(me, batch->size);
    for (int image = images.begin; image < images.end; image++) {
        for (int at = 0; at < network->layers->inputs; at += LANES)
            store(scratch(me) + at, load(cell_at(batch, network->gradient, image, at)));
        const Convolution *last = network->convolutions + network->convolution_count - 1;
        deactivate_maps(batch, last, image, scratch(me));
    }
    for (int index = batch->learning; index < network->convolution_count; index++)
        transpose_filters(network->convolutions + index, me);
}

// Sums the filters' gradients if it is learning, and takes the deltas to the layer below.
static void convolutions_backward(const Batch *batch, int index, const Member *me) {
    const Convolution *c = batch->network->convolutions + index;
    int count = groups_of(batch);
    Span groups = share_of(me, count);
    for (int group = groups.begin; group < groups.end; group++) {
        float *gradient = gradient_of(c, group);
        for (int at = 0; batch->learning && at < c->gradient_size; at += LANES)
            store(gradient + at, splat(0.0f));
        int end = (group + 1) * batch->size / count;
        for (int image = group * batch->size / count; image < end; image++) {
            denormalise(&c->norm, image);
            if (batch->learning) add_filter_gradient(c, image, gradient, (List *)scratch(me));
            if (!index) continue;
            input_gradient(c, image, scratch(me));
            deactivate_maps(batch, c - 1, image, scratch(me));
        }
    }
}

INLINE vec sum_of_groups(const Convolution *c, int groups, ptrdiff_t at) {
    vec sum = load(c->gradients + at);
    for (int group = 1; group < groups; group++) sum += load(gradient_of(c, group) + at);
    return sum;
}

static void update_convolution(const Batch *batch, int index, const Member *me) {
    const Network *network = batch->network;
    const Convolution *c = network->convolutions + index;
    Update to = {c->weights, c->first, c->second, batch->steps[index - network->convolution_count]};
    bool decays = to.step.decay != 0.0f;
    ptrdiff_t stride = c->norm.stride, size = pieces_of(c) * LANES;
    int groups = groups_of(batch);
    Span squares = squares_of(c, me);
    for (int number = squares.begin; number < squares.end; number++) {
        Square square = square_at(c, number);
        vec rows[LANES];
        if (c->by_filter) {
            for (ptrdiff_t i = 0; i < LANES; i++)
                rows[i] = sum_of_groups(c, groups, stride + (square.filter + i) * size + square.piece * LANES);
            transpose(rows);
        }
        for (ptrdiff_t term = square.terms.begin; term < square.terms.end; term++) {
            ptrdiff_t at = term * stride + square.filter;
            vec gradient = c->by_filter ? rows[term - square.terms.begin]
                                        : sum_of_groups(c, groups, stride + at);
            apply(network->optimizer, decays, to, at, gradient);
        }
        if (square.piece == 0)
            apply(network->optimizer, decays, to, c->terms * stride + square.filter,
                  sum_of_groups(c, groups, square.filter));
    }
    update_norm(batch, &c->norm, to.step, me);
}
