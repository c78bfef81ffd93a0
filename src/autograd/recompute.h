// What a checkpoint needs in order to run its function again during backward, as it first ran.
//
// By then the transforms that it ran in may be over. Their levels are put back, with the same ids, so the tensors that
// they wrapped are good again. A checkpoint's hooks take only what one level saves: the innermost that has a graph.
// The levels below record the second run as they would any calls, which keeps higher derivatives right.
#pragma once

#include "autograd/level.h"

// A thread's levels, the outermost first.
typedef struct {
    int count;
    rush_level levels[];
} rush_level_stack;

rush_level_stack *rush_copy_levels(void);  // NULL after an error
void rush_free_levels(rush_level_stack *stack);
// Makes these the thread's levels, in memory that belongs to the scope. The caller puts rush_thread.level back.
bool rush_revive_levels(const rush_level_stack *stack);

// The innermost level that is no batch, whose nodes are the first to record a call; NULL for level 0.
static inline const rush_level *rush_recording_level(void) {
    const rush_level *level = rush_thread.level;
    while (level && level->batches) level = level->below;
    return level;
}

// ---- saved.c

// As rush_push_saved_hooks, for the recording level alone. These may be set inside func.grad, and around it.
bool rush_push_hooks_for_level(rush_saved_hooks hooks);
// The hooks that a node of the recording level gets, or NULL.
rush_packer *rush_current_packer(void);
// As rush_disable_saved_hooks, for a reverse-mode transform.
const char *rush_disable_hooks_for_transform(void);
// Gives hooks to a tensor that a node has saved already.
bool rush_pack_saved(rush_node *node, int index, rush_saved_hooks hooks);
// Fails if backward has freed what the node saved.
bool rush_require_saved(const rush_node *node);
