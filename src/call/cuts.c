// The shared rules for cutting a call.
#include "call/common.h"

static rush_tensor *cut_input(const rush_call *c, unsigned inputs, int i) {
    return inputs & rush_input_bit(i) ? c->in[i] : NULL;
}

// Of the inputs that are cut, the largest of those with the most dimensions.
static const rush_tensor *frame_of(const rush_call *c, unsigned inputs) {
    const rush_tensor *frame = NULL;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = cut_input(c, inputs, i);
        if (t && (!frame || t->ndim > frame->ndim || (t->ndim == frame->ndim && t->numel > frame->numel))) frame = t;
    }
    return frame;
}

// About RUSH_PIECE elements of the largest operand.
static bool set_step(const rush_call *c, rush_cut *cut, int64_t numel) {
    for (int i = 0; !cut->join && i < c->n_out; i++) numel = rush_larger(numel, c->out[i]->numel);
    cut->step = rush_larger(RUSH_PIECE / rush_larger(numel / rush_larger(cut->length, 1), 1), 1);
    return rush_is_large(numel);
}

static bool cut_along(const rush_call *c, rush_cut *cut, unsigned inputs, int dim, uint64_t dropped) {
    const rush_tensor *frame = frame_of(c, inputs);
    if (dim < 0) return false;
    cut->length = frame->shape[dim];
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = cut_input(c, inputs, i);
        cut->in[i] = t ? (int)rush_larger(dim - (frame->ndim - t->ndim), -1) : -1;
    }
    for (int i = 0; i < c->n_out; i++) {
        const int gained = c->out[i]->ndim - frame->ndim;
        cut->out[i] = gained >= 0 ? dim + gained : dim - __builtin_popcountll(dropped & ((1ull << dim) - 1));
    }
    return set_step(c, cut, frame->numel);
}

bool rush_cut_across(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t whole) {
    const rush_tensor *frame = frame_of(c, inputs),
                      *model = !whole && rush_same_shape(frame, c->out[0]) ? c->out[0] : frame;
    return cut_along(c, cut, inputs, rush_outermost_dim(model, whole), whole);
}

bool rush_cut_between_lines(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t whole) {
    if (!rush_cut_across(c, cut, inputs, whole)) return false;
    const rush_tensor *frame = frame_of(c, inputs);
    const int64_t lines = frame->numel / cut->length / rush_reduced_count(rush_shape_of(frame), whole);
    cut->step = rush_larger(cut->step, rush_ceil_div(rush_num_threads(), lines));
    return true;
}

bool rush_cut_reduction(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t reduced, rush_join *join) {
    const rush_tensor *frame = frame_of(c, inputs);
    int dim = rush_outermost_dim(frame, 0);
    if (dim >= 0 && reduced >> dim & 1) {
        cut->join = join;
        if (!cut_along(c, cut, inputs, dim, reduced)) return false;
        if (rush_ceil_div(cut->length, cut->step) * c->out[0]->numel <= rush_larger(RUSH_PIECE, frame->numel / 64))
            return true;
        cut->join = NULL;  // the partial results would be large themselves
    }
    return cut_along(c, cut, inputs, rush_outermost_dim(frame, reduced), reduced);
}

bool rush_cut_first_dim(const rush_call *c, rush_cut *cut, unsigned inputs) {
    int64_t numel = 0;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = cut_input(c, inputs, i);
        cut->in[i] = t && t->ndim ? 0 : -1;
        if (cut->in[i] == 0 && t->numel > numel) {
            numel = t->numel;
            cut->length = t->shape[0];
        }
    }
    for (int i = 0; i < c->n_out; i++) cut->out[i] = 0;
    return set_step(c, cut, numel);
}

static uint64_t dims_named(const rush_call *c, int ndim) {
    const rush_schema *s = c->op->schema;
    rush_ints dims = RUSH_NO_INTS;
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        if (strcmp(p->name, "dim") != 0) continue;
        const void *field = (const char *)c->attrs + p->place;
        if (p->type == RUSH_INTS_PARAMETER) dims = *(const rush_ints *)field;
        else dims = (rush_ints){field, *(const int64_t *)field != RUSH_NONE};
    }
    uint64_t set = 0;
    rush_dim_set(dims, ndim, &set);
    return set;
}

uint64_t rush_dims_named(const rush_call *c) { return dims_named(c, frame_of(c, RUSH_INS_FROM(0))->ndim); }

// ---- Joins

rush_tensor *rush_join_sums(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    return rush_sum_along(parts, 0, false);
}

rush_tensor *rush_join_means(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    return rush_sum_along(rush_mul(parts, shares), 0, false);
}

// ---- Shared rules

bool rush_cut_pointwise(const rush_call *c, rush_cut *cut) { return rush_cut_across(c, cut, RUSH_INS_FROM(0), 0); }

bool rush_cut_writes(const rush_call *c, rush_cut *cut) { return c->dest && rush_cut_pointwise(c, cut); }

bool rush_cut_rows(const rush_call *c, rush_cut *cut) {
    return c->in[0]->ndim && rush_cut_between_lines(c, cut, RUSH_IN(0), 1ull << (c->in[0]->ndim - 1));
}

bool rush_cut_lines(const rush_call *c, rush_cut *cut) {
    return rush_cut_between_lines(c, cut, RUSH_INS_FROM(0), rush_dims_named(c));
}

bool rush_cut_slices(const rush_call *c, rush_cut *cut) {
    return rush_cut_across(c, cut, RUSH_INS_FROM(0), rush_dims_named(c));
}

bool rush_cut_sum(const rush_call *c, rush_cut *cut) {
    return rush_cut_reduction(c, cut, RUSH_INS_FROM(0), rush_dims_named(c), rush_join_sums);
}

// ---- Applying a rule

bool rush_find_cut(const rush_call *c, rush_cut *cut) {
    *cut = (rush_cut){0};
    if (c->n_in > RUSH_MAX_INPUTS || c->n_out > RUSH_MOST_CUT_RESULTS) return false;
    for (int i = 0; i < c->n_in + c->n_out; i++) {
        const rush_tensor *t = i < c->n_in ? c->in[i] : c->out[i - c->n_in];
        if (t && !t->numel) return false;
    }
    return c->op->cut(c, cut) && cut->step < cut->length;
}

void rush_cut_inputs(rush_tensor **in, const rush_call *c, const rush_cut *cut, int64_t start) {
    for (int i = 0; i < c->n_in; i++) in[i] = rush_piece(c->in[i], cut->in[i], start, cut->step);
}
