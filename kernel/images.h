// Puts a batch's images into the first layer's input sheet.
#pragma once

#include "batch.h"
#include "distort.h"

INLINE const uint8_t *image_at(const Job *job, int place, int inputs) {
    return job->pixels + (size_t)job->order[place] * (size_t)inputs;
}

// Takes the grey levels from `distorted` if there is one.
INLINE void copy_image(const Batch *batch, const uint8_t *image, const float *distorted, int row) {
    const Layer *layer = batch->network->layers;
    int pixel = 0;
    for (; pixel + LANES <= layer->inputs; pixel += LANES) {
        vec grey = distorted ? load(distorted + pixel)
                             : __builtin_convertvector(*(const bytevec *)(image + pixel), vec);
        store(cell_at(batch, layer->input, row, pixel), grey / 255.0f);
    }
    for (; pixel < layer->inputs; pixel++)
        *cell_at(batch, layer->input, row, pixel) =
            (distorted ? distorted[pixel] : image[pixel]) / 255.0f;
}

static void load_images(const Batch *batch, const Member *me) {
    const Layer *layer = batch->network->layers;
    const Job *job = batch->job;
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        // Shuffled images come from main memory, so ask for the next batch's now.
        int place = batch->first + row, next = min(place + batch->size, job->count - 1);
        for (int pixel = 0; pixel < layer->inputs; pixel += 64)
            __builtin_prefetch(image_at(job, next, layer->inputs) + pixel, 0, 2);
        const uint8_t *image = image_at(job, place, layer->inputs);
        if (batch->training && batch->network->distortion.height) {
            distort(batch->network, image, job->seen + (uint32_t)place, scratch(me));
            copy_image(batch, image, scratch(me), row);
        } else {
            copy_image(batch, image, nullptr, row);
        }
        mark_row(batch, layer->input, layer->inputs, row);
    }
}
