// Running a large composition a piece at a time. call/cuts.h has the idea.
#include "autograd/autograd.h"
#include "call/common.h"
#include "call/cuts.h"

// Gives the results their layouts, by running the composition on meta tensors. If that fails, the call is left to
// report the error, or to read the values that it needs, in one piece.
static bool outline(const rush_call *c, rush_tensor **results) {
    rush_tensor *in[RUSH_MAX_INPUTS];
    for (int i = 0; i < c->n_in; i++) in[i] = c->in[i] && c->in[i]->ndim ? rush_to_meta(c->in[i]) : c->in[i];
    rush_set_key(RUSH_KEY_META, true);
    if (!rush_pending())
        results[0] = c->op->compose(
            &(rush_call){.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs, .out = results, .n_out = c->n_out});
    rush_set_key(RUSH_KEY_META, false);
    if (!rush_pending()) return true;
    if (rush_thread.error != RUSH_OUT_OF_MEMORY) rush_thread.error = RUSH_OK;
    return false;
}

// A piece may be written as soon as it is known if no later piece reads that memory.
static bool can_fill_in_pieces(const rush_call *c, const rush_cut *cut, const rush_tensor *result) {
    const rush_tensor *dest = c->dest;
    if (cut->join || !rush_same_shape(dest, result) || !rush_can_cast(result->dtype, dest->dtype) ||
        (c->op->out_rules & RUSH_OUT_SAME_DTYPE && result->dtype != dest->dtype) ||
        rush_may_repeat(rush_shape_of(dest), dest->strides))
        return false;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (t && rush_ranges_meet(t, dest) && !(t == dest && cut->in[i] == cut->out[0])) return false;
    }
    return true;
}

static void run_side_by_side(const rush_call *c, const rush_cut *cut, rush_tensor **results) {
    for (int64_t start = 0; start < cut->length && !rush_pending(); start += cut->step) {
        rush_scope scope = rush_open();
        rush_tensor *in[RUSH_MAX_INPUTS], *out[RUSH_MOST_CUT_RESULTS] = {0};
        rush_cut_inputs(in, c, cut, start);
        if (!rush_pending())
            rush_run_composed(
                &(rush_call){.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs, .out = out, .n_out = c->n_out},
                false);
        for (int i = 0; i < c->n_out; i++)
            rush_copy_data(rush_piece(results[i], cut->out[i], start, cut->step), out[i]);
        rush_leave(scope);
    }
}

// Half types are widened first, so that the result is rounded once.
static rush_tensor *run_and_join(const rush_call *c, const rush_cut *cut, const rush_tensor *model) {
    const int64_t count = rush_ceil_div(cut->length, cut->step);
    rush_tensor **parts = rush_scratch(count, sizeof *parts), *shares = rush_new_buffer(RUSH_INTS(count), RUSH_FLOAT64);
    for (int64_t k = 0, start = 0; k < count && !rush_pending(); k++, start += cut->step) {
        rush_scope scope = rush_open();
        rush_tensor *in[RUSH_MAX_INPUTS], *part = NULL;
        rush_cut_inputs(in, c, cut, start);
        for (int i = 0; i < c->n_in && rush_is_half(model->dtype); i++) in[i] = rush_widen(in[i]);
        if (!rush_pending())
            rush_run_composed(
                &(rush_call){.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs, .out = &part, .n_out = 1},
                false);
        parts[k] = rush_leave_with(scope, part);
        ((double *)rush_write(shares))[k] = (double)rush_smaller(cut->step, cut->length - start) / (double)cut->length;
    }
    if (rush_pending()) return NULL;
    while (shares && shares->ndim <= model->ndim) shares = rush_unsqueeze(shares, 1);
    rush_tensor *stacked = rush_stack((rush_list){parts, (int)count});
    return cut->join(c, rush_is_float(model->dtype) ? rush_cast(stacked, RUSH_FLOAT64) : stacked, shares);
}

bool rush_compose_in_pieces(rush_call *c) {
    if (!rush_is_plain_eager() || c->n_in > RUSH_MAX_INPUTS || c->n_out > RUSH_MOST_CUT_RESULTS ||
        rush_has_meta_input(c))
        return false;
    for (int i = 0; i <= c->n_in; i++) {
        const rush_tensor *t = i < c->n_in ? c->in[i] : c->dest;
        if (t && (t->level || t->signs)) return false;
    }
    rush_tensor *results[RUSH_MOST_CUT_RESULTS] = {0};
    rush_cut cut;
    if (!outline(c, results) || !rush_find_cut(&(rush_call){.op = c->op,
                                                            .in = c->in,
                                                            .n_in = c->n_in,
                                                            .attrs = c->attrs,
                                                            .dest = c->dest,
                                                            .out = results,
                                                            .n_out = c->n_out},
                                               &cut))
        return rush_pending();

    const bool fills_dest = c->dest && can_fill_in_pieces(c, &cut, results[0]);
    if (c->dest && !fills_dest && c->op->works_inplace) return false;
    if (fills_dest && !rush_count_plain_write(c->dest)) return true;
    for (int i = 0; i < c->n_out; i++) {
        const rush_tensor *t = results[i];
        c->out[i] = fills_dest
                        ? c->dest
                        : rush_allocate(rush_new(rush_shape_of(t), rush_is_dense(t) ? t->strides : NULL, t->dtype));
    }
    if (cut.join) rush_copy_data(c->out[0], run_and_join(c, &cut, results[0]));
    else run_side_by_side(c, &cut, c->out);
    if (c->dest && !fills_dest && !rush_pending() && rush_fit_destination(c, c->out[0])) rush_copy_(c->dest, c->out[0]);
    return true;
}
