// Branches and loops in emitted code. The trace is cut where they test, and the script jumps. That takes one of two
// forms.
//
// Branches that *join* copy their results to common memory, and what follows is traced once. A loop is then a real one.
// That needs results which are alike and have no history, and a rehearsal in silence finds out if they are.
//
// Otherwise the path *forks*: the stretch around the test is run again for each answer, so each path has its own
// backward pass, and means what eager code means whatever the branches do. A loop forks at each turn, up to a limit.
//
// An error that the model raises ends only its path, which returns a status.
#pragma once

#include "emit/emit.h"

// ---- Paths and tests (paths.c)

// Of the stretch that is being explored, for the constructs.
rush_emitter *rush_current_emitter(void);
// The status that the current path returns if an error ends it.
void rush_set_path_status(rush_emitter *e, int status);
// One bool, which the trace computes. A number is known now, and stays as it is.
rush_tensor *rush_flag_of(const char *name, rush_tensor *predicate);
// These two return the call, to be aimed.
int rush_c_jump(rush_emitter *e);
int rush_c_jump_if(rush_emitter *e, const rush_tensor *flag, bool value);
// The answer on the current path. That is false at first, so that a loop's first path is its shortest.
bool rush_fork_at(rush_emitter *e, const rush_tensor *flag);

// ---- Joining (joins.c)

// A block, and what it is given.
typedef struct {
    const rush_callable *f;
    rush_list inputs;
    rush_list rooms;  // where its results go
    size_t placed;    // the size of e->placed before it

    // What a rehearsal finds:
    bool can_join;
    rush_buffer results;  // a held tensor with the layout of each, or NULL
} rush_block_run;

bool rush_have_one_layout(const rush_tensor *a, const rush_tensor *b);
// Whether a copy of its elements is all there is to it.
bool rush_is_plain_value(const rush_emitter *e, const rush_tensor *t);
bool rush_shares_storage_with(const rush_tensor *t, rush_list others);
// Whether a later write could tell results that are copies from those that eager code gives.
bool rush_shows_aliases(rush_emitter *e, const rush_block_run *b, rush_list results);
uint32_t *rush_versions_of(rush_list tensors);
bool rush_was_written(rush_list tensors, const uint32_t *versions, int i);

// The first option of a construct that emit has taken over: whether its blocks change tensors, or the graph.
static inline bool rush_blocks_change(const rush_construct_call *c) { return c->options.items[0]; }
bool rush_may_rehearse(const rush_emitter *e, const rush_construct_call *c);
// Runs `stretch` on `b` in silence. Returns whether it ended, and found that the block can join.
bool rush_rehearse(rush_emitter *e, void (*stretch)(void *context), rush_block_run *b);
void rush_keep_layouts(rush_block_run *b, rush_list results);
rush_list rush_layouts_of(const rush_block_run *b);
void rush_forget_layouts(rush_block_run *b);

rush_tensor **rush_new_rooms(rush_emitter *e, rush_list layouts);
// The room may repeat an element, as an expanded tensor does.
void rush_copy_to_room(rush_tensor *room, rush_tensor *t);
void rush_fill_rooms(rush_list rooms, rush_list results);

// ---- scan and map (scan.c). Their second option is how many of the arguments are the carry.

extern const rush_construct rush_emitted_scan_construct, rush_emitted_map_construct;
