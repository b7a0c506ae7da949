// Threads work in phases. A phase has one share per thread, and ends when every share is done.
//
// A thread takes its own share first, whose data is in its cache, then any that nobody has begun.
// So a thread that is late or asleep holds no one up, and a busy machine costs little.
#pragma once

#include "kernel.h"
#include "vector.h"

enum { SPINS_BEFORE_YIELD = 2000 };

typedef struct {
    const Team *team;
    int rank;
    uint32_t phase;  // phases that this thread has seen end
    int tried;       // shares that it has tried in this phase
    int share;       // the one it holds
} Member;

typedef struct {
    int begin, end;
} Span;

// Use as `while (claim(me)) work(me);`. Returns false once the whole team has finished the phase.
static bool claim(Member *me) {
    const Team *team = me->team;
    uint32_t *finished = &team->counters[0].value;
    if (me->tried) __atomic_fetch_add(finished, 1, __ATOMIC_RELEASE);
    while (me->tried < team->size) {
        me->share = (me->rank + me->tried++) % team->size;
        uint32_t *claims = &team->counters[1 + me->share].value, free = me->phase;
        if (__atomic_load_n(claims, __ATOMIC_RELAXED) == free &&
            __atomic_compare_exchange_n(claims, &free, free + 1, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return true;
    }
    me->tried = 0;
    uint32_t goal = ++me->phase * (uint32_t)team->size;
    for (unsigned spins = 0; __atomic_load_n(finished, __ATOMIC_ACQUIRE) < goal; spins++) {
        if (spins < SPINS_BEFORE_YIELD) spin_once();
        else team->yield();
    }
    return false;
}

INLINE float *scratch(const Member *me) {
    return me->team->scratch + (size_t)me->rank * (size_t)me->team->scratch_size;
}

INLINE Span share_of(const Member *me, int count) {
    int64_t size = me->team->size;
    return (Span){(int)(count * (int64_t)me->share / size),
                  (int)(count * (me->share + 1LL) / size)};
}

// The rows of one panel that fall to this share, when a matrix is dealt out evenly, panel by panel.
static Span share_of_panel(const Member *me, int rows, int columns, int panel) {
    int vectors = ceil_div(columns, LANES), before = panel * (BLOCK / LANES);
    int width = min(BLOCK / LANES, vectors - before);
    Span all = share_of(me, vectors * rows);
    return (Span){min(rows, max(0, all.begin - before * rows) / width),
                  min(rows, max(0, all.end - before * rows) / width)};
}
