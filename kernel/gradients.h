// The gradient of each image's loss at its inputs, up to a positive factor, for an attack.
#pragma once

#include "convolution.h"

// The softmax of the other classes, and -1 at the label. Unlike the loss's own, it never rounds to 0.
static void steepest_direction(const Batch *batch, const Member *me) {
    const Layer *last = &batch->network->layers[batch->network->depth - 1];
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        int label = batch->call->labels[batch->first + row];
        float top = -__builtin_inff(), total = 0.0f;
        for (int c = 0; c < last->outputs; c++) {
            float logit = *cell_at(batch, last->output, row, c);
            top = c != label && logit > top ? logit : top;
        }
        for (int c = 0; c < last->outputs; c += LANES) {
            ivec is_other = (lanes_from(c) < last->outputs) & (lanes_from(c) != label);
            vec below = where(is_other, load(cell_at(batch, last->output, row, c)) - top);
            vec odds = where(is_other, exponential(below));
            store(cell_at(batch, last->delta, row, c), odds);
            UNROLL for (int lane = 0; lane < LANES; lane++) total += odds[lane];
        }
        *cell_at(batch, last->delta, row, label) = -total;
        for (int c = 0; c < last->outputs; c++) *cell_at(batch, last->delta, row, c) /= total;
        mark_row(batch, last->delta, last->outputs, row);
    }
}

// How the loss changes with the centre of mass and with the slant.
typedef struct {
    float mean_x, mean_y, slant;
} Pull;

// Gives each sampled pixel its share of one channel's gradient, in place.
static void unsample(const Transform *transform, const float *levels, Skew skew, float *gradient,
                     float *shares, Pull *pull) {
    int height = transform->height, width = transform->width, stride = width + 3;
    for (int at = 0; at < (height + 3) * stride; at += LANES) store(shares + at, splat(0.0f));
    for (int row = 0; row < height; row++) {
        float y = (float)row - (float)(height - 1) / 2, along_x = 0.0f;
        float source_y = (float)row + 1 + skew.mean_y, moved = 1 + skew.slant * y + skew.mean_x;
        if (!(0 < source_y && source_y < (float)(height + 1))) continue;
        for (int column = 0, top = (int)source_y; column < width; column++) {
            float source_x = (float)column + moved, own = gradient[row * width + column];
            if (!(0 < source_x && source_x < (float)(width + 1))) continue;
            int left = (int)source_x, at = top * stride + left;
            float right = source_x - (float)left, lower = own * (source_y - (float)top);
            float upper = own - lower, a = levels[at], b = levels[at + 1];
            float c = levels[at + stride], d = levels[at + stride + 1];
            shares[at] += upper * (1 - right), shares[at + 1] += upper * right;
            shares[at + stride] += lower * (1 - right), shares[at + stride + 1] += lower * right;
            along_x += upper * (b - a) + lower * (d - c);
            pull->mean_y += own * ((c - a) * (1 - right) + (d - b) * right);
        }
        pull->mean_x += along_x, pull->slant += along_x * y;
    }
    for (int row = 0; row < height; row++)
        for (int column = 0; column < width; column++)
            gradient[row * width + column] = shares[(row + 1) * stride + column + 1];
}

// model/transforms.py has the same under this name.
static void before_deskewing(const Transform *transform, Image image, float *gradient, float *room) {
    int height = transform->height, width = transform->width, channels = transform->channels;
    float *shares = room + (height + 3) * (width + 3);
    Moments sums = {};
    for (int channel = channels - 1; channel >= 0; channel--)
        add_moments(framed(transform, image, channel, room), height, width, &sums);
    Skew skew = skew_of(sums);
    Pull pull = {};
    for (int channel = 0; channel < channels; channel++) {
        if (channel) framed(transform, image, channel, room);
        unsample(transform, room, skew, gradient + channel * height * width, shares, &pull);
    }
    float mass = (float)(sums.mass > 1 ? sums.mass : 1);
    float variance = (float)sums.yy / mass - skew.mean_y * skew.mean_y;
    for (int line = 0; line < channels * height; line++) {
        float below = (float)(line % height) - (float)(height - 1) / 2 - skew.mean_y;
        float by_slant = pull.slant * below / (variance > 0.01f ? variance : 0.01f);
        float slope = (pull.mean_x + by_slant) / mass;
        float level = (pull.mean_y - by_slant * skew.slant) * below / mass;
        for (int column = 0; column < width; column++)
            gradient[line * width + column] +=
                level + slope * ((float)column - (float)(width - 1) / 2 - skew.mean_x);
    }
}

INLINE void copy_from_sheet(const Batch *batch, int row, float *gradient) {
    Sheet sheet = batch->network->gradient;
    int at = 0, inputs = batch->network->layers->inputs;
    for (; at + LANES <= inputs; at += LANES) store(gradient + at, load(cell_at(batch, sheet, row, at)));
    for (; at < inputs; at++) gradient[at] = *cell_at(batch, sheet, row, at);
}

INLINE void copy_from_maps(const Network *network, int row, float *gradient, float *room) {
    int width = network->transform.width;
    input_gradient(network->convolutions, row, room);
    for (int line = 0; line < network->transform.channels * network->transform.height; line++)
        for (int i = 0; i < width; i++) gradient[line * width + i] = room[network->lines[line] + i];
}

static void copy_gradients(const Batch *batch, const Member *me) {
    const Network *network = batch->network;
    int inputs = inputs_of(network);
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        float *gradient = batch->call->results + (size_t)(batch->first + row) * (size_t)inputs;
        if (network->convolution_count) copy_from_maps(network, row, gradient, scratch(me));
        else copy_from_sheet(batch, row, gradient);
        if (network->transform.deskew)
            before_deskewing(&network->transform, image_at(batch->call, batch->first + row, inputs),
                             gradient, scratch(me));
    }
}
