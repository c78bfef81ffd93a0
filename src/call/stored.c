// Running a primitive whose operands have a dtype that is only stored.
#include "call/stored.h"

// An int64 holds the bits of a uint64, but not its order. These ops come out the same modulo 2^64.
static bool ignores_order(const rush_op *op) {
    const rush_op *const others[] = {&rush_op_eq,          &rush_op_ne,         &rush_op_mul,
                                     &rush_op_bitwise_and, &rush_op_bitwise_or, &rush_op_bitwise_xor};
    for (int i = 0; i < RUSH_LENGTH(others); i++) {
        if (op == others[i]) return true;
    }
    return op->linear || op->promotion == RUSH_SELECT || op->random;
}

// The results' dtypes, as the op itself would have them. `c` is a copy, with room for the results.
static bool outline_results(rush_call *c) {
    c->dest = NULL;
    const bool outer = rush_set_key(RUSH_KEY_OUTLINE, true), fine = c->op->shape(c);
    rush_set_key(RUSH_KEY_OUTLINE, outer);
    return fine && !rush_pending();
}

// `computed` is the dtype of the first result, or of the operands if that is bool.
static rush_tensor *widened(const rush_call *c, rush_tensor *t, rush_dtype computed) {
    if (!t || !rush_is_stored(t->dtype)) return t;
    if (t->dtype != RUSH_UINT64) return rush_cast(t, rush_dtypes[t->dtype].wide);
    if (rush_is_inexact(computed)) return rush_cast(t, computed);
    return RUSH_CHECK(ignores_order(c->op), RUSH_NOT_IMPLEMENTED, "uint64 is not supported; convert it first")
               ? rush_cast(t, RUSH_INT64)
               : NULL;
}

static const void *widened_attributes(const rush_call *c) {
    const rush_schema *s = c->op->schema;
    char *attrs = rush_is_stored(rush_asked_dtype(c)) ? rush_scratch(s->attrs_size, 1) : NULL;
    if (!attrs) return c->attrs;
    memcpy(attrs, c->attrs, s->attrs_size);
    ((rush_dtype *)(attrs + s->dtype_end))[-1] = rush_dtypes[rush_asked_dtype(c)].wide;
    return attrs;
}

void rush_dispatch_widened(rush_call *c) {
    rush_call wide = {.op = c->op, .n_in = c->n_in, .attrs = widened_attributes(c), .n_out = c->n_out}, asked = *c;
    wide.in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0});
    asked.in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0});
    wide.out = rush_scratch(c->n_out, sizeof *wide.out);
    asked.out = rush_scratch(c->n_out, sizeof *asked.out);
    if (rush_pending() ||
        !RUSH_CHECK(!c->op->writes, RUSH_NOT_IMPLEMENTED,
                    "a dtype that is only stored is not supported; convert it first") ||
        !outline_results(&asked))
        return;
    const bool compares = c->op->kind == RUSH_POINTWISE && c->op->promotion == RUSH_COMPARE;
    const rush_dtype computed = compares ? rush_result_type(c->in, c->n_in) : asked.out[0]->dtype;
    for (int i = 0; i < c->n_in; i++) wide.in[i] = widened(c, c->in[i], computed);
    if (!rush_pending()) rush_dispatch(&wide);
    for (int i = 0; i < c->n_out && !rush_pending(); i++) c->out[i] = rush_cast(wide.out[i], asked.out[i]->dtype);
    if (!c->dest || rush_pending()) return;
    if (rush_fit_destination(c, c->out[0])) rush_copy_(c->dest, c->out[0]);
    c->out[0] = c->dest;
}
