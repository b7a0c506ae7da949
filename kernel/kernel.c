// The kernel's entry points. Each `while (claim(...))` is one phase of the team's work.
#include "gradients.h"
#include "images.h"
#include "layer.h"
#include "loss.h"

static void forward_pass(const Batch *batch, Member *me) {
    while (claim(me)) load_images(batch, me);
    for (int index = 0; index < batch->network->depth; index++)
        while (claim(me)) forward(batch, index, me);
}

static void train_step(const Batch *batch, Member *me) {
    int depth = batch->network->depth;
    forward_pass(batch, me);
    while (claim(me)) cross_entropy(batch, me);
    for (int index = depth - 1; index > 0; index--)
        while (claim(me)) backward(batch, index, me);
    while (claim(me))  // shallow layers first, since the backward pass left them in the cache
        for (int index = 0; index < depth; index++) update(batch, index, me);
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
    Batch batch = {.network = network, .call = call, .steps = call->steps, .training = true};
    for (; batch.first < call->count; batch.first += batch.size, batch.steps += network->depth) {
        batch.size = min(call->batch_size, call->count - batch.first);
        train_step(&batch, &me);
    }
    restore_denormals(mode);
}

void evaluate(const Network *network, const Call *call, const Team *team, int32_t rank) {
    uint32_t mode = flush_denormals();
    Member me = {.team = team, .rank = rank};
    Batch batch = {.network = network, .call = call, .steps = call->steps};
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
    Batch batch = {.network = network, .call = call, .steps = call->steps, .training = true};
    for (; batch.first < call->count; batch.first += batch.size) {
        batch.size = min(call->batch_size, call->count - batch.first);
        forward_pass(&batch, &me);
        while (claim(&me)) steepest_direction(&batch, &me);
        for (int index = network->depth - 1; index >= 0; index--)
            while (claim(&me)) backward(&batch, index, &me);
        while (claim(&me)) copy_gradients(&batch, &me);
    }
    restore_denormals(mode);
}
