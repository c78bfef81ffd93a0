// Static calls: a function's trace is recorded whole, and once two recordings match, replayed without the function.
//
// While a call is recorded the thread is sealed: nothing flushes, so no value can be read, and the trace also takes
// random ops and the checks on indices. A recording binds each slot of the plan to one of
//
//   an argument   the storage of an input, or of its gradient
//   a lasting     storage that was there before the call: a parameter, an optimizer's state, a closure's data
//   its own       storage: a constant that the function made, or a result that it left somewhere; a replay overwrites
//   it a result      that is returned, or that becomes a gradient; a replay makes it anew
//
// A replay is used only while what it assumes still holds. Otherwise the function simply runs, and is recorded again.
#pragma once

#include "compile/plan.h"
#include "random/generator.h"

// ---- What other layers tell a recording. Call them only while the thread is sealed.

void rush_note_call(const rush_call *c);
void rush_note_write(const rush_tensor *t);
void rush_note_generator(rush_generator *g);

// Settings that a replay must read again, as a function that fills a tensor of doubles. False after an error.
typedef struct {
    bool (*read)(double *values, void *context, int variant);
    void *context;
    void (*release)(void *context);
    int variant;
} rush_settings_source;
void rush_note_settings(rush_tensor *values, rush_settings_source source);

// ---- Recordings (recording.c, matching.c)

typedef enum { RUSH_TEMPORARY, RUSH_ARGUMENT, RUSH_LASTING, RUSH_OWN, RUSH_RESULT } rush_source_kind;

typedef struct {
    rush_source_kind kind;
    rush_storage *storage;  // held, if it is lasting or the recording's own
    int argument;
    int64_t base;  // as in the trace; for an argument, from its own first element
    size_t bytes;
    bool written;
    char *first_values;     // of a constant, as it was made
    rush_counter *counter;  // to count a replay's write on
    rush_settings_source settings;
} rush_slot_source;

// An output, or a gradient. With no dtype it is NULL.
typedef struct {
    rush_dtype dtype;
    int slot, ndim;
    int argument;  // that it is, or -1
    bool is_inference;
    int64_t offset;  // in bytes from the slot's base
    int64_t *dims;   // the shape, then the strides
} rush_recorded_tensor;

typedef struct {
    rush_tensor *leaf;    // held; NULL if it is an argument
    int argument;         // or -1
    bool adds;            // to whatever gradient it had, which was
    rush_storage *found;  // this, or none
    rush_recorded_tensor grad;
} rush_recorded_gradient;

typedef struct {
    rush_storage *storage;  // held, while `pinned` or until a match
    int64_t offset;
    bool pinned;  // both recordings had these very elements, so nothing shows that the function would follow others
} rush_recorded_argument;

typedef struct rush_recording {
    rush_heap heap;
    rush_plan *plan;
    void *remark;  // a host object, held
    int n_arguments, n_outputs;
    rush_recorded_argument *arguments;
    rush_slot_source *slots;
    rush_recorded_tensor *outputs;
    rush_buffer gradients, generators, writes, settings, calls;  // what was noted
} rush_recording;

// Runs f with the thread sealed, and returns its results. `*recording` is NULL if there was an error, or if another
// thread flushed part of the call. Arguments may be NULL. The caller has a region open.
rush_list rush_record(rush_function *f, void *context, rush_list inputs, rush_list arguments,
                      rush_recording **recording);
void rush_free_recording(rush_recording *r);
// Lets go of a storage that a recording holds, if any.
void rush_unpin(rush_storage **s);
// False, with the first difference described, if the function did not do the same twice. Else it sets b's pins.
bool rush_recordings_match(const rush_recording *a, rush_recording *b, rush_short_text *difference);

// The op that the program called, when it came to this entry; or the entry's own name.
const char *rush_caller_of(const rush_recording *r, const rush_entry *e);

static inline rush_recorded_gradient *rush_gradients_of(const rush_recording *r, int *count) {
    *count = (int)(r->gradients.size / sizeof(rush_recorded_gradient));
    return (rush_recorded_gradient *)r->gradients.data;
}

// ---- Replaying (replay.c)

bool rush_can_replay(const rush_recording *r, rush_list arguments);
rush_list rush_replay(rush_recording *r, rush_list arguments);

// ---- For bindings: a static call whose function is given each time, since it is needed only until the replays begin

// f may set `*remark` to a host object. A recording keeps that, and its replays put it there, borrowed.
rush_list rush_call_static(rush_compiled *compiled, rush_function *f, void *context, rush_list inputs, void **remark);
