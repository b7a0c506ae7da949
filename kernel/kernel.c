// The kernel's entry points. Each `while (claim(...))` is one phase of the team's work.
#include "convolution.h"
#include "gradients.h"
#include "images.h"
#include "layer.h"
#include "loss.h"

// A phase in which the team shares out the batch's rows.
#define EACH_ROW(batch, me) \
    while (claim(me))       \
        for (Span rows = share_of(me, batch->size); rows.begin < rows.end; rows.begin++)

static bool normalises(const Batch *batch, int index) {
    return batch->network->layers[index].norm.kind && batch->steps[index].gain != 0.0f;
}

static void forward_pass(const Batch *batch, Member *me) {
    const Network *network = batch->network;
    int count = network->convolution_count;
    for (int index = 0; index < count; index++) {
        const Norm *norm = &network->convolutions[index].norm;
        while (claim(me)) convolutions_forward(batch, index, me);
        while (norm->kind && claim(me)) average_moments(batch, norm, me);
    }
    while (claim(me)) count ? convolutions_forward(batch, count, me) : load_images(batch, me);
    for (int index = 0; index < network->depth; index++) {
        const Norm *norm = &network->layers[index].norm;
        while (claim(me)) forward(batch, index, me);
        if (!normalises(batch, index)) continue;
        EACH_ROW(batch, me) note_moments(batch, norm, rows.begin);
        while (claim(me)) average_moments(batch, norm, me);
        while (claim(me)) normalise_and_activate(batch, index, share_of(me, batch->size));
    }
}

// Takes the logits' delta back through every layer. Learning needs no gradient at the image.
static void backward_pass(const Batch *batch, Member *me) {
    const Network *network = batch->network;
    int count = network->convolution_count;
    for (int index = network->depth - 1; index >= 0; index--) {
        const Layer *layer = &network->layers[index];
        if (normalises(batch, index)) {
            EACH_ROW(batch, me) note_deltas(&layer->norm, rows.begin);
            while (claim(me)) average_deltas(batch, &layer->norm, me);
            EACH_ROW(batch, me) {
                denormalise(&layer->norm, rows.begin);
                mark_row(batch, layer->sums, layer->outputs, rows.begin);
            }
        }
        while ((index || count || !batch->learning) && claim(me)) backward(batch, index, me);
    }
    while (count && claim(me)) enter_convolutions(batch, me);
    for (int index = count - 1; index >= 0; index--) {
        const Norm *norm = &network->convolutions[index].norm;
        while (norm->kind && claim(me)) average_deltas(batch, norm, me);
        while (claim(me)) convolutions_backward(batch, index, me);
    }
}

static void train_step(const Batch *batch, Member *me) {
    const Network *network = batch->network;
    forward_pass(batch, me);
    while (claim(me)) cross_entropy(batch, me);
    backward_pass(batch, me);
    while (claim(me)) {  // shallow layers first, since the backward pass left them in the cache
        for (int index = 0; index < network->convolution_count; index++)
            update_convolution(batch, index, me);
        for (int index = 0; index < network->depth; index++) update(batch, index, me);
    }
}

static Batch first_batch(const Network *network, const Call *call, bool training, bool learning) {
    return (Batch){network, call, 0, 0, call->steps + network->convolution_count, training, learning};
}

static void copy_logits(const Batch *batch, const Member *me) {
    const Layer *last = &batch->network->layers[batch->network->depth - 1];
    Span rows = share_of(me, batch->size);
    for (int row = rows.begin; row < rows.end; row++) {
        float *logits = batch->call->results + (size_t)(batch->first + row) * (size_t)last->outputs;
        for (int c = 0; c < last->outputs; c++) logits[c] = *cell_at(batch, last->output, row, c);
    }
}

void train(const Network *network, const Call *call, const Team *team, int32_t rank) {
    uint32_t mode = flush_denormals();
    Member me = {.team = team, .rank = rank};
    Batch batch = first_batch(network, call, true, true);
    for (; batch.first < call->count; batch.first += batch.size) {
        batch.size = min(call->batch_size, call->count - batch.first);
        train_step(&batch, &me);
        batch.steps += network->convolution_count + network->depth;
    }
    restore_denormals(mode);
}

void evaluate(const Network *network, const Call *call, const Team *team, int32_t rank) {
    uint32_t mode = flush_denormals();
    Member me = {.team = team, .rank = rank};
    Batch batch = first_batch(network, call, false, false);
    for (; batch.first < call->count; batch.first += batch.size) {
        batch.size = min(call->batch_size, call->count - batch.first);
        forward_pass(&batch, &me);
        while (claim(&me)) copy_logits(&batch, &me);
    }
    restore_denormals(mode);
}

void input_gradients(const Network *network, const Call *call, const Team *team, int32_t rank) {
    uint32_t mode = flush_denormals();
    Member me = {.team = team, .rank = rank};
    Batch batch = first_batch(network, call, true, false);
    for (; batch.first < call->count; batch.first += batch.size) {
        batch.size = min(call->batch_size, call->count - batch.first);
        forward_pass(&batch, &me);
        while (claim(&me)) steepest_direction(&batch, &me);
        backward_pass(&batch, &me);
        while (claim(&me)) copy_gradients(&batch, &me);
    }
    restore_denormals(mode);
}
