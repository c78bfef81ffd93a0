// What each stage must wait for, found in one walk from the first. Stages are counted from 1, and 0 is none.
#pragma once

#include "compile/passes/passes.h"

typedef struct {
    int write, use;  // the last stage that wrote the buffer, and that read or wrote it
} rush_buffer_history;

typedef struct {
    rush_buffer_history *buffers;
    int stage;
} rush_dependences;

static inline void rush_wait_for_operand(void *context, const rush_operand *o, bool writes) {
    rush_dependences *d = context;
    d->stage = (int)rush_larger(d->stage, writes ? d->buffers[o->index].use : d->buffers[o->index].write);
}

static inline void rush_note_operand(void *context, const rush_operand *o, bool writes) {
    const rush_dependences *d = context;
    rush_buffer_history *history = &d->buffers[o->index];
    history->use = (int)rush_larger(history->use, d->stage);
    if (writes) history->write = d->stage;
}

// The last of the stages noted so far that this one can't pass, for the sake of its buffers.
static inline int rush_last_dependence(rush_buffer_history *buffers, const rush_stage *stage) {
    rush_dependences d = {.buffers = buffers};
    rush_visit_buffers(stage, rush_wait_for_operand, &d);
    return d.stage;
}

static inline void rush_note_stage(rush_buffer_history *buffers, const rush_stage *stage, int number) {
    rush_visit_buffers(stage, rush_note_operand, &(rush_dependences){.buffers = buffers, .stage = number});
}
