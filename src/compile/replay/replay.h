// Static calls: a function's trace is recorded whole, and once two recordings match, replayed without the function.
//
// While a call is recorded the thread is sealed: nothing flushes, so no value can be read, and the trace also takes
// random ops and the checks on indices. A recording binds each buffer of the plan to one of
//
//   an argument   the storage of an input, or of its gradient
//   persistent    storage that was there before the call: a parameter, an optimizer's state, a closure's data
//   its own       a constant that the function made, or a result that it left somewhere; a replay overwrites it
//   a result      that is returned, or that becomes a gradient; a replay makes it anew
//
// A replay is used only while what it assumes still holds. Otherwise the function simply runs, and is recorded again.
//
// A C function is trusted to do the same each time, and what a replay could not repeat is an error. A binding instead
// guards the state that its function reads, and for such a guarded call the recording just gives up.
//
// Two things need more care (outside_memory.c). Memory from outside may change with no op to show it. And indexing with
// a 0-d tensor gives a view, which a replay could not move: it gathers a copy instead, once a call with real views has
// shown that the source is neither written afterwards nor returned. A function that does either is never replayed.
#pragma once

#include "call/picks.h"
#include "compile/plan.h"
#include "random/generator.h"

typedef struct {
    bool skips_optional_checks;  // those that would read a value, in place of giving up
    int handlers;      // those now in force that could catch a check's error, which therefore can't wait for the plan
    bool sees_arrays;  // and might change one after an op has read it
    bool has_checks;   // so far
    bool is_cleaning_up;  // in a `finally` block or the like, which a replay that fails a check would never come to
    rush_short_text obstacle, where;  // set if the call can't be replayed. The second may stay empty
} rush_guarded_call;

struct rush_recording;

// ---- What other layers tell a recording. Call them only while the thread is sealed.

// The call has come to something that a replay could not repeat. A guarded one runs what is waiting, and goes on
// unsealed. Any other fails.
bool rush_give_up_recording(const char *obstacle);

void rush_note_call(const rush_call *c);
void rush_note_write(const rush_tensor *t);
void rush_note_gradient(rush_tensor *t, bool adds);
rush_tensor *rush_select_while_sealed(rush_tensor *t, int dim, rush_tensor *index);
void rush_note_generator(rush_generator *g);
void rush_note_generators_of(const struct rush_recording *inner);
// An op will read t, whose memory is exposed; or its values have just been copied, and are a constant from here on.
void rush_note_outside_read(const rush_tensor *t, bool is_copied);

// Settings that a replay must read again, as a function that fills a tensor of doubles. False after an error.
typedef struct {
    bool (*read)(double *values, void *context, int variant);
    void *context;
    void (*release)(void *context);
    int variant;
} rush_settings_source;
void rush_note_settings(rush_tensor *values, rush_settings_source source);

// ---- Recordings (recording.c, matching.c)

typedef enum { RUSH_TEMPORARY, RUSH_ARGUMENT, RUSH_PERSISTENT, RUSH_OWN, RUSH_RESULT } rush_buffer_origin;

typedef struct {
    rush_buffer_origin kind;
    rush_storage *storage;  // held, if it is persistent or the recording's own
    int argument;
    int64_t base;  // as in the trace; for an argument, from its own first element
    size_t bytes;
    bool written;
    char *first_values;     // of a constant, as it was made
    rush_counter *counter;  // to count a replay's writes on, if it is persistent
    uint32_t writes;
    rush_settings_source settings;
} rush_recorded_buffer;

// An output, or a gradient. With no dtype it is NULL.
typedef struct {
    rush_dtype dtype;
    int buffer, ndim;
    int argument;  // that it is, or -1
    int base;      // the output that it is a view of, or -1
    bool is_inference;
    uint8_t signs, view_origin;
    uint32_t version;
    rush_counter *counter;  // held, if its storage was there before the call
    rush_node *history;     // held, if it has one; see spent_history.c
    int output_index;
    int64_t offset;  // in bytes from the buffer's base
    int64_t *dims;   // the shape, then the strides
} rush_recorded_tensor;

typedef struct {
    rush_tensor *leaf;                // held; NULL if it is an argument
    int argument;                     // or -1
    bool adds;                        // to whatever gradient it had, which was
    rush_storage *found;              // over this storage, or none
    const rush_tensor *found_tensor;  // only compared, and only while the call is recorded
    int found_argument;               // that it was, or -1. Then it may have any storage
    int output;                       // that the gradient is after the call, or -1
    rush_recorded_tensor grad;
} rush_recorded_gradient;

typedef struct {
    rush_storage *storage;  // held, while `pinned` or until a match
    int64_t offset;
    uint32_t writes;  // that the call counted on it
    bool wants_grad;  // after the call
    bool pinned;      // both recordings had these very elements, so nothing shows that the function would follow others
} rush_recorded_argument;

typedef struct {
    rush_storage *storage;  // held
    const char *start;
    size_t bytes;
    char *values;  // as they were
    bool is_copied;
} rush_outside_read;

typedef struct rush_recording {
    rush_heap heap;
    rush_plan *plan;
    rush_guarded_call *guarded;  // if any, and only while it is recorded
    struct rush_turn *turn;      // if it only stands by while one turn of a loop is recorded; see rolling/turn.c
    int n_arguments, n_returned;
    int n_outputs;  // what is returned, and then the bases that the call made for any views among that
    rush_recorded_argument *arguments;
    rush_recorded_buffer *buffers;
    rush_recorded_tensor *outputs;
    rush_buffer gradients, generators, writes, settings, calls, outside_reads;  // what was noted
    // Indexing with 0-d tensors:
    rush_buffer picked;  // the storages that it has made views of, held until the call ends
    rush_picks copies;   // or, if it gathers, the copies
    bool gathers, has_read_index, needs_views;
} rush_recording;

typedef enum { RUSH_PICKS_UNTRIED, RUSH_PICKS_GATHER, RUSH_PICKS_NEED_VIEWS } rush_picking;

// Runs f with the thread sealed, and returns its results. `*recording` is NULL if there was an error, if another
// thread flushed part of the call, or if an index was read. `picking` carries what is known of 0-d indices from call to
// call. Arguments may be NULL. The caller has a region open.
rush_list rush_record(rush_function *f, void *context, rush_list inputs, rush_list arguments, rush_picking *picking,
                      rush_guarded_call *guarded, rush_recording **recording);
rush_recording *rush_new_recording(void);  // an empty one, or NULL after an error
rush_recording *rush_current_recording(void);
rush_recording *rush_swap_recording(rush_recording *r);  // returns the one that was current
void rush_free_recording(rush_recording *r);
// Lets go of a storage that a recording holds, if any.
void rush_unpin(rush_storage **s);
// False, with the first difference described, if the function did not do the same twice. Else it sets b's pins.
bool rush_recordings_match(const rush_recording *a, rush_recording *b, bool is_guarded, rush_short_text *difference);

// The op that the program called, when it came to this node; or the node's own name.
const char *rush_caller_of(const rush_recording *r, const rush_ir_node *node);
// A check that waited for the plan names its primitive in an error. Where just one of the program's ops came to that,
// the pending error gets this op's name, as in eager code.
void rush_name_caller_in_error(const rush_recording *r);

static inline rush_recorded_gradient *rush_gradients_of(const rush_recording *r, int *count) {
    *count = (int)(r->gradients.size / sizeof(rush_recorded_gradient));
    return (rush_recorded_gradient *)r->gradients.data;
}

// ---- What a recording would not show (outside_memory.c)

void rush_note_picked_writes(rush_recording *r, const rush_call *c);
// When f has returned, and before its trace runs.
void rush_review_hazards(rush_recording *r, rush_list outputs, bool has_flushed);
bool rush_copied_memory_is_unchanged(const rush_recording *r);
void rush_free_hazards(rush_recording *r);

// ---- Results that require grad (spent_history.c)

bool rush_has_spent_history(rush_tensor *t);

// ---- Replaying (replay.c)

bool rush_guards_hold(const rush_recording *r, rush_list arguments);
rush_list rush_replay(rush_recording *r, rush_list arguments);

// ---- For bindings: a static call whose function is given each time, since it is needed only until the replays begin

// Appends all about the thread and the inputs that a recording depends on. Returns what keeps any replay from standing
// for the call, or NULL.
const char *rush_describe_call(rush_buffer *signature, rush_list inputs);

// For a function whose calls the binding has found to have one description, this call among them: replays it if it can.
bool rush_try_replay(rush_compiled *compiled, rush_list inputs, rush_list *outputs);

rush_list rush_call_static(rush_compiled *compiled, rush_function *f, void *context, rush_list inputs,
                           rush_guarded_call *guarded);
