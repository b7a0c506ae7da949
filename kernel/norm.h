// Batch and layer normalisation, of a convolution's maps or a dense layer's sums.
//
// Each pass has three parts: sums for each image and unit, their average over the batch or over
// the units, and then the values themselves. model/layers.py says the same in NumPy.
#pragma once

#include "batch.h"
#include "optimizer.h"

enum { SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE };  // the rows of a norm's weights

// The rows of an image's table. The last four are of the delta, and of the delta times the scores.
enum { MEAN, SPREAD, DELTA_SUM, SCORE_SUM, DELTA_MEAN, SCORE_MEAN, TABLE_ROWS };

INLINE float *map_at(Maps maps, ptrdiff_t image, ptrdiff_t unit) {
    return maps.values + image * maps.image + unit / BLOCK * maps.panel + unit % BLOCK;
}

INLINE float *table_at(const Norm *norm, ptrdiff_t image, int row, int unit) {
    return norm->table + (image * TABLE_ROWS + row) * norm->stride + unit;
}

INLINE float *norm_weights(const Norm *norm, int row, int unit) {
    return norm->weights + row * norm->stride + unit;
}

INLINE bool uses_running_statistics(const Batch *batch, const Norm *norm) {
    return norm->kind == BATCH_NORM && !(batch->learning && batch->size > 1);
}

// Notes the mean and the variance of each of an image's maps.
static void note_moments(const Batch *batch, const Norm *norm, int image) {
    if (!norm->kind || uses_running_statistics(batch, norm)) return;
    for (int unit = 0; unit < norm->units; unit += LANES) {
        // Differences from the first value lose few digits, even far from zero.
        const float *z = map_at(norm->sums, image, unit);
        vec first = load(z), sum = splat(0.0f), squares = splat(0.0f);
        for (ptrdiff_t at = 1; at < norm->positions; at++) {
            vec difference = load(z + at * norm->stride) - first;
            sum += difference;
            squares = madd(difference, difference, squares);
        }
        vec shift = sum / (float)norm->positions;
        store(table_at(norm, image, MEAN, unit), first + shift);
        store(table_at(norm, image, SPREAD, unit), squares / (float)norm->positions - shift * shift);
    }
}

// The cells of the tables that share one average: a vector of units in every image, or one image.
typedef struct {
    Span images, units;
} Set;

#define EACH_CELL(set)                                              \
    for (int image = set.images.begin; image < set.images.end; image++) \
        for (int unit = set.units.begin; unit < set.units.end; unit += LANES)

INLINE Span sets_of(const Batch *batch, const Norm *norm, const Member *me) {
    return share_of(me, norm->kind == BATCH_NORM ? ceil_div(norm->units, LANES) : batch->size);
}

INLINE Set set_at(const Batch *batch, const Norm *norm, int number) {
    if (norm->kind == LAYER_NORM) return (Set){{number, number + 1}, {0, norm->units}};
    return (Set){{0, batch->size}, {number * LANES, number * LANES + 1}};
}

INLINE vec average(const Batch *batch, const Norm *norm, vec sum) {
    if (norm->kind == BATCH_NORM) return sum / (float)batch->size;
    float total = 0.0f;
    UNROLL for (int lane = 0; lane < LANES; lane++) total += sum[lane];
    return splat(total / (float)norm->units);
}

// Replaces each image's moments by the mean and the inverse deviation that it is to be scaled by.
static void average_moments(const Batch *batch, const Norm *norm, const Member *me) {
    Span sets = sets_of(batch, norm, me);
    for (int number = sets.begin; number < sets.end; number++) {
        Set set = set_at(batch, norm, number);
        float *running_mean = norm_weights(norm, RUNNING_MEAN, set.units.begin);
        float *running_variance = norm_weights(norm, RUNNING_VARIANCE, set.units.begin);
        vec mean = load(running_mean), variance = load(running_variance);
        if (!uses_running_statistics(batch, norm)) {
            vec sum = splat(0.0f), squares = splat(0.0f);
            EACH_CELL(set) sum += load(table_at(norm, image, MEAN, unit));
            mean = average(batch, norm, sum);
            EACH_CELL(set) {
                vec off = load(table_at(norm, image, MEAN, unit)) - mean;
                vec square = madd(off, off, load(table_at(norm, image, SPREAD, unit)));
                squares += where(lanes_from(unit) < norm->units, square);
            }
            variance = average(batch, norm, squares);
            if (norm->kind == BATCH_NORM) {
                float count = (float)batch->size * (float)norm->positions;
                vec unbiased = variance * (count / (count - 1));
                store(running_mean, 0.9f * load(running_mean) + 0.1f * mean);
                store(running_variance, 0.9f * load(running_variance) + 0.1f * unbiased);
            }
        }
        vec inverse = 1.0f / __builtin_elementwise_sqrt(variance + 1e-5f);
        EACH_CELL(set) {
            store(table_at(norm, image, MEAN, unit), mean);
            store(table_at(norm, image, SPREAD, unit), inverse);
        }
    }
}

// How one image's sums are normalised, for a vector of units.
typedef struct {
    vec mean, inverse, scale, shift;
} Scaling;

INLINE Scaling scaling_of(const Norm *norm, int image, int unit) {
    return (Scaling){load(table_at(norm, image, MEAN, unit)),
                     load(table_at(norm, image, SPREAD, unit)),
                     load(norm_weights(norm, SCALE, unit)), load(norm_weights(norm, SHIFT, unit))};
}

INLINE vec score(Scaling by, vec z) { return (z - by.mean) * by.inverse; }
INLINE vec normalised(Scaling by, vec z) { return madd(score(by, z), by.scale, by.shift); }

// Notes what an image adds to the gradients of the shift and the scale.
static void note_deltas(const Norm *norm, int image) {
    for (int unit = 0; norm->kind && unit < norm->units; unit += LANES) {
        const float *z = map_at(norm->sums, image, unit), *deltas = map_at(norm->delta, image, unit);
        Scaling by = scaling_of(norm, image, unit);
        vec sum = splat(0.0f), with_scores = splat(0.0f);
        for (ptrdiff_t at = 0; at < norm->positions * norm->stride; at += norm->stride) {
            sum += load(deltas + at);
            with_scores = madd(load(deltas + at), score(by, load(z + at)), with_scores);
        }
        store(table_at(norm, image, DELTA_SUM, unit), sum);
        store(table_at(norm, image, SCORE_SUM, unit), with_scores);
    }
}

// Works out how the loss changes through the mean and the variance, unless those are constants.
static void average_deltas(const Batch *batch, const Norm *norm, const Member *me) {
    float share = uses_running_statistics(batch, norm) ? 0.0f : 1.0f / (float)norm->positions;
    Span sets = sets_of(batch, norm, me);
    for (int number = sets.begin; number < sets.end; number++)
        for (int kind = 0; kind < 2; kind++) {
            Set set = set_at(batch, norm, number);
            vec sum = splat(0.0f);
            EACH_CELL(set) {
                vec own = load(table_at(norm, image, DELTA_SUM + kind, unit));
                sum = madd(load(norm_weights(norm, SCALE, unit)), own, sum);
            }
            vec mean = share * average(batch, norm, sum);
            EACH_CELL(set) store(table_at(norm, image, DELTA_MEAN + kind, unit), mean);
        }
}

// Replaces an image's sums by the gradient at them.
static void denormalise(const Norm *norm, int image) {
    for (int unit = 0; norm->kind && unit < norm->units; unit += LANES) {
        float *z = map_at(norm->sums, image, unit);
        const float *deltas = map_at(norm->delta, image, unit);
        Scaling by = scaling_of(norm, image, unit);
        vec by_mean = load(table_at(norm, image, DELTA_MEAN, unit));
        vec by_variance = load(table_at(norm, image, SCORE_MEAN, unit));
        vec factor = where(lanes_from(unit) < norm->units, by.inverse);
        for (ptrdiff_t at = 0; at < norm->positions * norm->stride; at += norm->stride) {
            vec pull = madd(score(by, load(z + at)), by_variance, by_mean);
            store(z + at, factor * madd(by.scale, load(deltas + at), -pull));
        }
    }
}

static void update_norm(const Batch *batch, const Norm *norm, LayerStep step, const Member *me) {
    Update to = {norm->weights, norm->first, norm->second, step};
    Span vectors = share_of(me, norm->kind ? ceil_div(norm->units, LANES) : 0);
    for (int unit = vectors.begin * LANES; unit < vectors.end * LANES; unit += LANES)
        for (int row = SCALE; row <= SHIFT; row++) {
            vec gradient = splat(0.0f);
            for (int image = 0; image < batch->size; image++)
                gradient += load(table_at(norm, image, row == SCALE ? SCORE_SUM : DELTA_SUM, unit));
            apply(batch->network->optimizer, step.decay != 0.0f, to, row * norm->stride + unit,
                  gradient);
        }
}
