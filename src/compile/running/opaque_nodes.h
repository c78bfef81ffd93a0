// Nodes that only their op's own driver can compute: running one, and listing what it launches.
#pragma once

#include "compile/plan.h"
#include "tensor/launch_list.h"

// What one run of a plan is given.
typedef struct rush_plan_memory {
    char *const *bases;
    const int64_t *numbers;
    const rush_stage *parallel_group;  // the one that is running
} rush_plan_memory;

static inline char *rush_operand_address(const rush_plan_memory *m, const rush_operand *o) {
    switch (o->kind) {
        case RUSH_IN_BUFFER: return m->bases[o->index] + o->offset;
        case RUSH_NUMBER: return (char *)&m->numbers[o->index];
        case RUSH_CONSTANT: return (char *)&o->offset;
        default: return NULL;
    }
}

// Converts an operand's one element (run.c).
void rush_read_scalar(const rush_plan_memory *m, void *to, rush_dtype compute, const rush_operand *o);

// Runs the launches that the plan has kept for it, or else its driver.
void rush_run_node(const rush_plan_memory *m, const rush_ir_node *node);

bool rush_node_lacks_loops(const rush_ir_node *node);
bool rush_can_list_node(const rush_ir_node *node);
// Such a node's driver, for rush_list_launches. The list's operands are the node's, in order.
rush_driver rush_drive_node;

// A plan keeps no list for a node with more.
enum { RUSH_USUAL_OPERANDS = 12 };
