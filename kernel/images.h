// Puts a batch's images into the first layer's input sheet.
#pragma once

#include "batch.h"
#include "transforms.h"

INLINE Image image_at(const Call *call, int place, int inputs) {
    size_t start = (size_t)(call->order ? call->order[place] : place) * (size_t)inputs;
    return call->floats ? (Image){.floats = call->floats + start}
                        : (Image){.bytes = call->pixels + start};
}

// Copies an image into its row, and notes which of its values are not zero.
INLINE void copy_image(const Batch *batch, Image image, float white, int row) {
    Sheet sheet = batch->network->layers->input;
    int inputs = batch->network->layers->inputs;
    float centre = batch->network->centre;
    for (int panel = 0; panel < panels(inputs); panel++) {
        float *out = values_at(batch, sheet, panel, row);
        int width = panel_width(inputs, panel), at = panel * BLOCK, i = 0;
        uint64_t nonzero = 0;
        for (; i + LANES <= width; i += LANES, at += LANES) {
            vec levels = image.floats
                             ? load(image.floats + at)
                             : __builtin_convertvector(*(const bytevec *)(image.bytes + at), vec);
            vec values = levels / white - centre;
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
    }
}
