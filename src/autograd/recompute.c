// Keeping a thread's levels, and putting them back.
#include "autograd/recompute.h"

static size_t size_of_stack(int count) { return sizeof(rush_level_stack) + count * sizeof(rush_level); }

rush_level_stack *rush_copy_levels(void) {
    int count = 0;
    for (const rush_level *level = rush_thread.level; level; level = level->below) count++;
    rush_level_stack *stack = rush_pending() ? NULL : rush_alloc(size_of_stack(count));
    if (!stack) return NULL;
    stack->count = count;
    for (const rush_level *level = rush_thread.level; level; level = level->below) stack->levels[--count] = *level;
    return stack;
}

void rush_free_levels(rush_level_stack *stack) { rush_free(stack, size_of_stack(stack->count)); }

// A level that is over has no tangents left.
static rush_forward_state forward_state_of(uint64_t id) {
    const rush_level *level = rush_thread.level;
    while (level && level->id != id) level = level->below;
    return level ? level->forward : (rush_forward_state){0};
}

bool rush_revive_levels(const rush_level_stack *stack) {
    rush_level *levels = rush_scratch(stack->count, sizeof *levels);
    if (!levels) return false;
    for (int i = 0; i < stack->count; i++) {
        levels[i] = stack->levels[i];
        levels[i].below = i ? &levels[i - 1] : NULL;
        levels[i].forward = forward_state_of(levels[i].id);
    }
    rush_thread.level = stack->count ? &levels[stack->count - 1] : NULL;
    return true;
}
