// Puts a batch's images into the first layer's input sheet.
#pragma once

#include "batch.h"
#include "transforms.h"

INLINE const uint8_t *image_at(const Call *call, int place, int inputs) {
    return call->pixels + (size_t)(call->order ? call->order[place] : place) * (size_t)inputs;
}

// Takes the grey levels from `resampled` if there is one.
INLINE void copy_image(const Batch *batch, const uint8_t *image, const float *resampled, int row) {
    const Layer *layer = batch->network->layers;
    int pixel = 0;
    for (; pixel + LANES <= layer->inputs; pixel += LANES) {
        vec grey = resampled ? load(resampled + pixel)
                             : __builtin_convertvector(*(const bytevec *)(image + pixel), vec);
        store(cell_at(batch, layer->input, row, pixel), grey / 255.0f);
    }
    for (; pixel < layer->inputs; pixel++)
        *cell_at(batch, layer->input, row, pixel) =
            (resampled ? resampled[pixel] : image[pixel]) / 255.0f;
}

static void load_images(const Batch *batch, const Member *me) {
    const Layer *layer = batch->network->layers;
    const Call *call = batch->call;
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        // Shuffled images come from main memory, so ask for the next batch's now.
        int place = batch->first + row, next = min(place + batch->size, call->count - 1);
        for (int pixel = 0; pixel < layer->inputs; pixel += 64)
            __builtin_prefetch(image_at(call, next, layer->inputs) + pixel, 0, 2);
        const uint8_t *image = image_at(call, place, layer->inputs);
        bool distort = batch->training && batch->network->transform.distort;
        const float *resampled = nullptr;
        if (distort || batch->network->transform.deskew)
            resampled =
                resample(batch->network, image, distort, call->seen + (uint32_t)place, scratch(me));
        copy_image(batch, image, resampled, row);
        mark_row(batch, layer->input, layer->inputs, row);
    }
}
