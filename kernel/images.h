// Puts a batch's images into the first layer's input sheet.
#pragma once

#include "batch.h"
#include "transforms.h"

INLINE Image image_at(const Call *call, int place, int inputs) {
    size_t start = (size_t)(call->order ? call->order[place] : place) * (size_t)inputs;
    return call->floats ? (Image){.floats = call->floats + start}
                        : (Image){.bytes = call->pixels + start};
}

INLINE void copy_image(const Batch *batch, Image image, float white, int row) {
    const Layer *layer = batch->network->layers;
    float centre = batch->network->centre;
    int at = 0;
    for (; at + LANES <= layer->inputs; at += LANES) {
        vec levels = image.floats
                         ? load(image.floats + at)
                         : __builtin_convertvector(*(const bytevec *)(image.bytes + at), vec);
        store(cell_at(batch, layer->input, row, at), levels / white - centre);
    }
    for (; at < layer->inputs; at++)
        *cell_at(batch, layer->input, row, at) =
            (image.floats ? image.floats[at] : image.bytes[at]) / white - centre;
}

static void load_images(const Batch *batch, const Member *me) {
    const Layer *layer = batch->network->layers;
    const Call *call = batch->call;
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        // Shuffled images come from main memory, so ask for the next batch's now.
        int place = batch->first + row, next = min(place + batch->size, call->count - 1);
        Image image = image_at(call, place, layer->inputs);
        Image coming = image_at(call, next, layer->inputs);
        const uint8_t *memory = coming.floats ? (const uint8_t *)coming.floats : coming.bytes;
        for (int byte = 0; byte < layer->inputs * (coming.floats ? 4 : 1); byte += 64)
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
        mark_row(batch, layer->input, layer->inputs, row);
    }
}
