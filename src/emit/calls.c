// The nodes that a plan does not fuse. Each is printed as what its own driver launches, so no op is named here.
#include "emit/emit.h"
#include "ops/drivers/gemm.h"

// ---- A matrix product, with the group that follows it

typedef struct {
    const rush_ir_node *node;
    bool has_epilogue;
} product;

// Emitted code has its own run_epilogue. The driver only needs to know that there is one.
static void stand_for_epilogue(const void *context, const void *corner, int64_t rows, int64_t columns) {}

static void multiply(const void *context) {
    const product *p = context;
    const rush_ir_node *node = p->node;
    rush_gemm g = *node->gemm;
    g.a.data = rush_relative(0, 0);
    g.b.data = rush_relative(1, 0);
    g.addend = node->n_in > 2 && node->in[2].kind ? rush_relative(2, 0) : NULL;
    g.c = rush_relative(node->n_in, 0);
    if (p->has_epilogue) g.epilogue.run = stand_for_epilogue;
    rush_multiply(node->compute, g, 1, NULL, NULL);
}

void rush_print_product(rush_emitter *e, const rush_ir_node *node, const rush_fusion_group *epilogue) {
    const product p = {.node = node, .has_epilogue = epilogue && epilogue->tiling.n_accesses};
    rush_print_launches(
        e, (rush_launcher){
               .driver = multiply, .context = &p, .operands = node->in, .epilogue = epilogue, .product = node->out});
}

// ---- Any op of numbers alone, such as arange: its result is known now

static bool has_only_numbers(const rush_ir_node *node) {
    for (int k = 0; k < node->n_in; k++) {
        if (node->in[k].kind != RUSH_CONSTANT && node->in[k].kind != RUSH_ABSENT) return false;
    }
    return !node->op->random && node->n_out == 1;
}

static void print_result(rush_emitter *e, const rush_ir_node *node) {
    const rush_dtype dtype = node->out->dtype;
    rush_tensor **in = rush_scratch(node->n_in, sizeof *in);
    rush_tensor *out = rush_new_buffer(rush_operand_shape(node->out), dtype);
    for (int k = 0; k < node->n_in && !rush_pending(); k++) {
        const rush_operand *o = &node->in[k];
        in[k] = o->kind ? rush_from_data(&o->offset, rush_operand_shape(o), o->dtype) : NULL;
        if (in[k]) in[k]->is_number = o->is_number;
    }
    if (rush_pending()) return;
    rush_run_kernel(
        &(rush_call){.op = node->op, .in = in, .n_in = node->n_in, .attrs = node->attrs, .out = &out, .n_out = 1});
    if (rush_pending()) return;
    rush_operand values = rush_c_constant(e, dtype, rush_read(out), out->storage->bytes);
    values = rush_c_relayout(values, rush_shape_of(out), NULL);
    rush_c_map(e, NULL, rush_dtypes[dtype].compute, *node->out, &values, 1);
}

// ---- Any node

static void refuse(const rush_ir_node *node) {
    const char *reason = rush_c_format("emitted code has no kernel for %s", node->op->schema->name);
    if (node->op->custom) reason = "it is a custom op";
    if (rush_node_lacks_loops(node)) reason = "it uses complex numbers, or a dtype that is only stored";
    rush_fail(RUSH_NOT_IMPLEMENTED, "can't emit C for the op %s: %s", rush_caller_of(rush_current_recording(), node),
              reason);
}

void rush_print_call(rush_emitter *e, const rush_ir_node *node) {
    if (rush_can_list_node(node))
        rush_print_launches(e, (rush_launcher){.driver = rush_drive_node, .context = node, .operands = node->in});
    else if (has_only_numbers(node) && !rush_node_lacks_loops(node)) print_result(e, node);
    else refuse(node);
}
