// Running a primitive's kernel: as it is, on wider copies of its operands, or a piece at a time.
#include "call/cuts.h"

static rush_tensor *wide_twin(const rush_tensor *t) {
    rush_dtype wide = rush_dtypes[t->dtype].compute;
    return rush_allocate(rush_new(rush_shape_of(t), rush_is_dense(t) ? t->strides : NULL, wide));
}

void rush_run_widened(const rush_call *c) {
    rush_call wide = *c;
    wide.in = rush_scratch((int64_t)c->n_in + c->n_out, sizeof *wide.in);
    if (!wide.in) return;
    wide.out = wide.in + c->n_in;
    for (int i = 0; i < c->n_in; i++)
        wide.in[i] = rush_is_narrow(c->in[i]) ? rush_copy_data(wide_twin(c->in[i]), c->in[i]) : c->in[i];
    for (int i = 0; i < c->n_out; i++) wide.out[i] = rush_is_narrow(c->out[i]) ? wide_twin(c->out[i]) : c->out[i];
    if (rush_pending()) return;
    c->op->run(&wide);
    for (int i = 0; i < c->n_out; i++) rush_copy_data(c->out[i], wide.out[i]);
    for (int i = 0; i < c->n_in; i++) {
        if (c->op->writes & rush_input_bit(i)) rush_copy_data(c->in[i], wide.in[i]);
    }
}

// A piece of a result is written where it lies if it has the layout that the op's own .shape would give it.
static void run_in_pieces(const rush_call *c, const rush_cut *cut) {
    for (int64_t start = 0; start < cut->length && !rush_pending(); start += cut->step) {
        rush_scope scope = rush_open();
        rush_tensor *in[RUSH_MAX_INPUTS], *out[RUSH_MOST_CUT_RESULTS], *places[RUSH_MOST_CUT_RESULTS];
        const rush_call piece = {
            .op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs, .out = out, .n_out = c->n_out};
        rush_cut_inputs(in, c, cut, start);
        for (int i = 0; i < c->n_out; i++) places[i] = rush_piece(c->out[i], cut->out[i], start, cut->step);
        const bool outlining = rush_set_key(RUSH_KEY_OUTLINE, true);
        if (!rush_pending()) c->op->shape(&piece);
        rush_set_key(RUSH_KEY_OUTLINE, outlining);
        for (int i = 0; i < c->n_out && !rush_pending(); i++)
            out[i] = rush_same_strides(places[i], out[i]->strides) ? places[i] : rush_allocate(out[i]);
        if (!rush_pending()) rush_run_kernel(&piece);
        for (int i = 0; i < c->n_out && !rush_pending(); i++) rush_copy_data(places[i], out[i]);
        rush_leave(scope);
    }
}

void rush_run_kernel(const rush_call *c) {
    const rush_op *op = c->op;
    bool narrow = false;
    for (int i = 0; op->widens && i < c->n_in; i++) narrow |= rush_is_narrow(c->in[i]);
    for (int i = 0; op->widens && i < c->n_out; i++) narrow |= rush_is_narrow(c->out[i]);
    rush_cut cut;
    if (RUSH_UNLIKELY(op->cut) && (narrow || !op->widens) && rush_has_large_input(c) && rush_find_cut(c, &cut))
        run_in_pieces(c, &cut);
    else if (narrow && !op->widens_itself) rush_run_widened(c);
    else op->run(c);
}
