// One turn of a loop, recorded on tensors that have no data. rolling.h has the whole scheme.
#pragma once

#include "compile/replay/replay.h"
#include "transforms/transforms.h"

typedef enum {
    RUSH_FROM_OUTSIDE,  // the same on each turn
    RUSH_CARRIED_IN,
    RUSH_CARRIED_OUT,
    RUSH_ELEMENT,  // of one of xs
    RUSH_MADE,
} rush_turn_role;

// One for each buffer of the turn's key.
typedef struct {
    rush_storage *storage;  // held
    rush_turn_role role;
    int index;          // among the carry, or among xs
    int outputs;        // how many of those are in it
    bool is_saved;      // for the gradient
    int64_t base;       // as in the trace
    int64_t low, high;  // the bytes that the turn reads, if it is from outside,
    rush_dtype dtype;   // and as what
} rush_turn_buffer;

// Whether its values on every turn are needed after the loop.
static inline bool rush_is_kept(const rush_turn_buffer *b) {
    return b->role != RUSH_FROM_OUTSIDE && (b->outputs || b->is_saved);
}

// Where a gradient goes: to a node of the turn, to one of its inputs, or nowhere. The inputs are its parameters, and
// then the tensors from outside.
typedef struct {
    int node, input;  // at most one is not -1
    int output_index;
} rush_turn_link;

typedef struct {
    int n_nodes, n_outside;
    rush_node **nodes;       // held, the oldest first. They are only ever copied
    rush_turn_link **links;  // for each node's edges
    rush_turn_link *result_links;
    rush_buffer outside;  // held tensors, which stand for the edges that leave the turn
} rush_turn_graph;

// Its lists leave out what is NULL, and the carried tensors that the function only hands on.
typedef struct rush_turn {
    atomic_int refs;
    rush_heap heap;
    rush_ints key;
    int calls;
    rush_buffer buffers;
    int n_carry, n_elements, n_outputs;
    rush_tensor **parameters;  // held: the carry, and then the elements
    rush_tensor **results;     // held: the carry, and then the outputs
    int *positions;            // of those, among all that the function returned
    int n_returned;
    bool has_gradient;
    bool has_effect;     // it draws numbers or checks values
    bool ends_in_alias;  // a carried result is part of another tensor, which a loop's last carry would not be
    rush_turn_graph graph;
    rush_recording *recording;  // holds the generators that the key names

    // Only while it is recorded:
    struct rush_thread_trace *trace;
    bool is_refused;
} rush_turn;

static inline rush_turn_buffer *rush_turn_buffers(const rush_turn *turn, int *count) {
    *count = (int)(turn->buffers.size / sizeof(rush_turn_buffer));
    return (rush_turn_buffer *)turn->buffers.data;
}

// ---- Recording (turn.c)

typedef struct {
    const rush_callable *f;
    rush_list carry, xs;  // only their layouts and flags matter
    bool skips_optional_checks;
    bool is_unsettled;  // set if it failed only because the carry changes its layout, or begins to require grad
} rush_turn_request;

// NULL, and perhaps no error, if the turn can't be repeated. f's effects must be none, since this is an extra call.
rush_turn *rush_record_turn(rush_turn_request *request);
void rush_drop_turn(rush_turn *turn);
// What the thread does with a primitive, or with something that can't be repeated, while a turn is recorded.
void rush_add_to_turn(rush_turn *turn, const rush_call *c);
bool rush_refuse_turn(rush_turn *turn, const char *obstacle);

rush_turn_buffer *rush_buffer_in_turn(const rush_turn *turn, const rush_tensor *t);  // or NULL
// Notes that t's values on every turn are needed. False if strides could not reach them.
bool rush_keep_in_turn(rush_turn *turn, const rush_tensor *t, bool is_saved);
// The elements that `t` shows of a turn's buffer, where that starts at `home`'s first. The result has no history.
rush_tensor *rush_moved_to(rush_tensor *home, const rush_tensor *t);

// ---- Repeating (repeat.c)

typedef struct {
    int64_t turns;       // or the most, if there is a condition
    bool is_reversed;    // from the last element to the first; an output stays beside its element
    bool has_condition;  // the last carried tensor, a bool, says whether to go on
} rush_repetition;

// Takes and gives whole lists, as the function does, with each output stacked.
rush_list rush_repeat_turn(rush_turn *turn, rush_list carry, rush_list xs, rush_repetition how);
// The same beneath autograd, on the turn's own lists. `homes` gets a tensor for each kept buffer, with a row for each
// turn. If there are any, `how` gets the number of turns that were taken.
rush_list rush_run_turns(const rush_turn *turn, rush_list inputs, rush_repetition *how, rush_tensor **homes);

// ---- Gradients (graph.c, gradient.c)

// Takes the nodes made since that sequence number. False if a copy of one would not do the same.
bool rush_take_graph(rush_turn *turn, uint64_t since);
void rush_free_graph(rush_turn_graph *graph);
// Copies the graph. `inputs` have the histories that it leads to, or are NULL, and `homes` are the saved buffers on one
// turn. Returns tensors with no values, which have the results' histories; or NULL for those that have none.
rush_list rush_copy_graph(const rush_turn *turn, rush_tensor *const *inputs, rush_tensor *const *homes);
// A tensor with no values, whose gradient goes to a node.
rush_tensor *rush_handle_on(rush_node *node, int output_index, rush_ints shape, rush_dtype dtype);

// rush_run_turns, with a node.
rush_list rush_run_turns_with_gradient(rush_turn *turn, rush_list inputs, rush_repetition how);

// Whether the thread is where a loop may be rolled (rolling.c).
bool rush_may_roll(void);
