// Puts a batch's images into the first layer's input.
#pragma once

#include "batch.h"
#include "transforms.h"

INLINE Image image_at(const Call *call, int place, int inputs) {
    size_t start = (size_t)(call->order ? call->order[place] : place) * (size_t)inputs;
    return call->floats ? (Image){.floats = call->floats + start}
                        : (Image){.bytes = call->pixels + start};
}

INLINE vec values_of(Image image, int at) {
    return image.floats ? load(image.floats + at)
                        : __builtin_convertvector(*(const bytevec *)(image.bytes + at), vec);
}

// Copies an image into its row, and notes which of its values are not zero.
INLINE void copy_to_sheet(const Batch *batch, Image image, float white, float centre, int row) {
    Sheet sheet = batch->network->layers->input;
    int inputs = batch->network->layers->inputs;
    for (int panel = 0; panel < panels(inputs); panel++) {
        float *out = values_at(batch, sheet, panel, row);
        int width = panel_width(inputs, panel), at = panel * BLOCK, i = 0;
        uint64_t nonzero = 0;
        for (; i + LANES <= width; i += LANES, at += LANES) {
            vec values = values_of(image, at) / white - centre;
            store(out + i, values);
            nonzero |= nonzero_bits(values) << i;
        }
        for (; i < width; i++, at++) {
            out[i] = (image.floats ? image.floats[at] : image.bytes[at]) / white - centre;
            nonzero |= (uint64_t)(out[i] != 0.0f) << i;
        }
        *nonzero_at(batch, sheet, panel, row) = nonzero;
    }
}

// Copies an image into the first convolution's input. A line's last vector overlaps the one before.
INLINE void copy_to_maps(const Network *network, Image image, float white, ptrdiff_t row) {
    int width = network->transform.width;
    float *input = network->convolutions->input + row * network->convolutions->input_size;
    for (int line = 0; line < network->transform.channels * network->transform.height; line++) {
        float *out = input + network->lines[line];
        for (int i = 0, at = line * width; width < LANES && i < width; i++, at++)
            out[i] = (image.floats ? image.floats[at] : image.bytes[at]) / white - network->centre;
        for (int i = 0; width >= LANES && i < width; i += LANES) {
            int column = min(i, width - LANES);
            store(out + column, values_of(image, line * width + column) / white - network->centre);
        }
    }
}

INLINE void copy_image(const Batch *batch, Image image, float white, int row) {
    if (batch->network->convolution_count) copy_to_maps(batch->network, image, white, row);
    else copy_to_sheet(batch, image, white, batch->network->centre, row);
}

INLINE int inputs_of(const Network *network) {
    return network->transform.channels * network->transform.height * network->transform.width;
}

static void load_image(const Batch *batch, int row, const Member *me) {
    const Call *call = batch->call;
    // Shuffled images come from main memory, so ask for the next batch's now.
    int place = batch->first + row, next = min(place + batch->size, call->count - 1);
    int inputs = inputs_of(batch->network);
    Image image = image_at(call, place, inputs), coming = image_at(call, next, inputs);
    const uint8_t *memory = coming.floats ? (const uint8_t *)coming.floats : coming.bytes;
    for (int byte = 0; byte < inputs * (coming.floats ? 4 : 1); byte += 64)
        __builtin_prefetch(memory + byte, 0, 2);
    bool distort = batch->training && batch->network->transform.distort;
    if (distort || batch->network->transform.deskew) {
        resample(batch->network, image, distort, call->seen + (uint32_t)place, scratch(me));
        copy_image(batch, (Image){.floats = scratch(me)}, 255.0f, row);
    } else if (image.floats) {
        copy_image(batch, image, 1.0f, row);
    } else {
        copy_image(batch, image, 255.0f, row);
    }
}

static void load_images(const Batch *batch, const Member *me) {
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) load_image(batch, row, me);
}
