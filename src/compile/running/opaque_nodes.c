// A driver is given tensors that are only layouts and addresses: real ones to run it, and relative ones to list it.
#include "compile/running/opaque_nodes.h"

typedef struct {
    rush_tensor tensor;
    rush_storage storage;
    rush_counter counter;
} bare_tensor;

static rush_tensor *make_bare(bare_tensor *bare, const rush_operand *o, char *address) {
    static _Alignas(16) char no_data[16];
    if (o->kind == RUSH_ABSENT) return NULL;
    rush_tensor *t = memset(&bare->tensor, 0, offsetof(rush_tensor, inline_dims));
    // Each count has this one reference to spare, so a kernel's views of the tensor never free it.
    bare->storage = (rush_storage){.refs = 1, .data = o->kind == RUSH_MODEL ? no_data : address};
    bare->counter = (rush_counter){1};
    atomic_init(&t->refs, 1);
    atomic_init(&t->counter, &bare->counter);
    t->dtype = o->dtype;
    t->ndim = o->ndim;
    t->contiguous = o->contiguous;
    t->is_number = o->is_number;
    t->numel = o->numel;
    t->shape = (int64_t *)o->shape;
    t->strides = (int64_t *)o->strides;
    t->storage = &bare->storage;
    return t;
}

// Operands in one buffer share a base, so the driver can still compare their addresses.
static char *relative_address(const rush_ir_node *node, int k) {
    const rush_operand *o = &node->in[k];
    for (int first = 0; first < k && o->kind == RUSH_IN_BUFFER; first++) {
        const rush_operand *earlier = &node->in[first];
        if (earlier->kind == RUSH_IN_BUFFER && earlier->index == o->index)
            return rush_relative(first, o->offset - earlier->offset);
    }
    return rush_relative(k, 0);
}

// With no memory, the addresses are relative.
static void drive(const rush_plan_memory *m, const rush_ir_node *node) {
    const int count = node->n_in + node->n_out;
    const bool is_usual = count <= RUSH_USUAL_OPERANDS;
    const char *outer_name = rush_thread.op_name;
    rush_scope scope = rush_open();
    bare_tensor room[RUSH_USUAL_OPERANDS];
    rush_tensor *pointers[RUSH_USUAL_OPERANDS];
    bare_tensor *bare = is_usual ? room : rush_scratch(count, sizeof *bare);
    rush_tensor **tensors = is_usual ? pointers : rush_scratch(count, sizeof *tensors);
    if (!rush_pending()) {
        for (int k = 0; k < count; k++)
            tensors[k] = make_bare(&bare[k], &node->in[k],
                                   m ? rush_operand_address(m, &node->in[k]) : relative_address(node, k));
        if (node->n_in && node->n_out && node->op->works_inplace && node->in->kind == RUSH_IN_BUFFER &&
            node->in->index == node->out->index)
            tensors[node->n_in] = tensors[0];
        const rush_call c = {.op = node->op,
                             .in = tensors,
                             .n_in = node->n_in,
                             .attrs = node->attrs,
                             .out = tensors + node->n_in,
                             .n_out = node->n_out};
        rush_thread.op_name = node->op->schema->name;
        if (!node->unchecked || node->op->check(&c)) rush_run_kernel(&c);
    }
    rush_leave(scope);
    rush_thread.op_name = outer_name;
}

void rush_drive_node(const void *node) { drive(NULL, node); }

bool rush_node_lacks_loops(const rush_ir_node *node) {
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].kind != RUSH_ABSENT && !rush_has_loops(node->in[k].dtype)) return true;
    }
    return false;
}

bool rush_can_list_node(const rush_ir_node *node) { return node->op->launches && !rush_node_lacks_loops(node); }

static bool suits_this_machine(const rush_launch_list *list) {
    const rush_target now = rush_this_machine();
    return list->target.threads == now.threads && list->target.vectors.bytes == now.vectors.bytes &&
           list->target.vectors.across_tile == now.vectors.across_tile && list->target.extensions == now.extensions;
}

void rush_run_node(const rush_plan_memory *m, const rush_ir_node *node) {
    if (node->launches && suits_this_machine(node->launches)) {
        char *operands[RUSH_USUAL_OPERANDS];
        for (int k = 0; k < node->n_in + node->n_out; k++) operands[k] = rush_operand_address(m, &node->in[k]);
        rush_thread.op_name = node->op->schema->name;
        // After an alarm, the driver finds the bad value and names it.
        if (rush_run_launches(node->launches, operands)) return;
    }
    drive(m, node);
}
