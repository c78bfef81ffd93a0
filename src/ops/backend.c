// The eager backend: works out a primitive's results, finds them memory, and runs its kernel now.
#include "ops/op.h"

static bool is_narrow(const rush_tensor *t) { return t && rush_dtypes[t->dtype].compute != t->dtype; }

static rush_tensor *wide_twin(const rush_tensor *t) {
    rush_dtype wide = rush_dtypes[t->dtype].compute;
    return rush_allocate(rush_new(rush_shape_of(t), rush_is_dense(t) ? t->strides : NULL, wide));
}

// Runs the kernel on copies of a kernel type, and rounds what it wrote.
static void run_widened(const rush_call *c) {
    rush_call wide = *c;
    wide.in = rush_scratch((int64_t)c->n_in + c->n_out, sizeof *wide.in);
    if (!wide.in) return;
    wide.out = wide.in + c->n_in;
    for (int i = 0; i < c->n_in; i++)
        wide.in[i] = is_narrow(c->in[i]) ? rush_copy_data(wide_twin(c->in[i]), c->in[i]) : c->in[i];
    for (int i = 0; i < c->n_out; i++) wide.out[i] = is_narrow(c->out[i]) ? wide_twin(c->out[i]) : c->out[i];
    if (rush_pending()) return;
    c->op->run(&wide);
    for (int i = 0; i < c->n_out; i++) rush_copy_data(c->out[i], wide.out[i]);
    for (int i = 0; i < c->n_in; i++) {
        if (c->op->writes & rush_input_bit(i)) rush_copy_data(c->in[i], wide.in[i]);
    }
}

static void run(const rush_call *c) {
    bool narrow = false, empty = !c->op->writes;
    for (int i = 0; i < c->n_out; i++) {
        if (!rush_allocate(c->out[i])) return;
        narrow |= is_narrow(c->out[i]);
        empty &= c->out[i]->numel == 0;
    }
    if (empty) return;
    for (int i = 0; c->op->widens && i < c->n_in; i++) narrow |= is_narrow(c->in[i]);
    if (narrow && c->op->widens) run_widened(c);
    else c->op->run(c);
}

bool rush_fit_destination(const rush_call *c, const rush_tensor *result) {
    rush_tensor *dest = c->dest;
    if (!RUSH_REQUIRE(rush_can_cast(result->dtype, dest->dtype),
                      "the result is %s, which can't be cast to the destination's %s", RUSH_DTYPE(result),
                      RUSH_DTYPE(dest)))
        return false;
    if (rush_same_shape(result, dest)) return true;
    if (!RUSH_REQUIRE(c->resizes_dest, "the result has shape %s, which doesn't match the destination's %s",
                      RUSH_SHAPE(result), RUSH_SHAPE(dest)))
        return false;
    rush_tensor *resized = dest->contiguous && dest->numel >= result->numel
                               ? rush_relayout(dest, rush_shape_of(result), NULL, dest->offset)
                               : rush_new_buffer(rush_shape_of(result), dest->dtype);
    return resized && rush_adopt_layout(dest, resized);
}

static bool is_exactly(const rush_tensor *a, const rush_tensor *b) {
    if (a == b) return true;
    bool same_start = a->storage == b->storage
                          ? a->offset == b->offset
                          : a->storage->exposed && b->storage->exposed && rush_address(a) == rush_address(b);
    return same_start && a->dtype == b->dtype && rush_same_shape(a, b) && rush_same_strides(a, b->strides);
}

// Whether the kernel can write the destination while it is still reading its inputs.
static bool can_write_directly(const rush_call *c) {
    const rush_op *op = c->op;
    if (c->out[0]->dtype != c->dest->dtype) return false;
    if (op->kind != RUSH_POINTWISE && !(op->works_inplace && c->in[0] == c->dest)) return false;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        bool in_step = t && (op->kind == RUSH_POINTWISE || i == 0) && is_exactly(t, c->dest);
        if (t && !in_step && rush_ranges_meet(t, c->dest)) return false;
    }
    return true;
}

// Positions that share an element may only all be given one value.
static bool has_own_elements(const rush_call *c) {
    const rush_tensor *dest = c->dest;
    if (dest->contiguous || (c->op == &rush_op_copy && c->in[1]->ndim == 0)) return true;
    for (int d = 0; d < dest->ndim; d++) {
        if (!RUSH_REQUIRE(
                dest->strides[d] != 0 || dest->shape[d] < 2,
                "more than one element of the destination (shape %s, strides %s) is the same memory location; clone() it first",
                RUSH_SHAPE(dest), RUSH_SHOW(rush_strides_of(dest))))
            return false;
    }
    return true;
}

// As in PyTorch, a dense input of a pointwise op is either the destination or apart from it. Other overlaps are
// allowed, and are computed from the values before the write.
static bool overlaps_plainly(const rush_call *c) {
    for (int i = 0; c->op->kind == RUSH_POINTWISE && i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (t->storage == c->dest->storage && !is_exactly(t, c->dest) && rush_ranges_meet(t, c->dest) &&
            rush_is_dense(t) && rush_is_dense(c->dest) &&
            !(t->contiguous && c->dest->contiguous && t->offset == c->dest->offset && t->numel == c->dest->numel))
            return !rush_fail(
                RUSH_RUNTIME_ERROR,
                "some elements of an input (shape %s) and of the destination (shape %s) are the same memory location; clone() the input first",
                RUSH_SHAPE(t), RUSH_SHAPE(c->dest));
    }
    return false;
}

// ---- Meta tensors

bool rush_has_meta_input(const rush_call *c) {
    uint32_t marks = c->dest ? rush_marks(c->dest->storage) : 0;
    for (int i = 0; i < c->n_in; i++) marks |= c->in[i] ? rush_marks(c->in[i]->storage) : 0;
    return RUSH_UNLIKELY(marks & RUSH_META);
}

static bool makes_meta(const rush_call *c) {
    bool from_nothing = rush_thread.meta && !c->dest;
    for (int i = 0; from_nothing && i < c->n_in; i++) from_nothing = !c->in[i] || c->in[i]->is_number;
    return from_nothing || rush_has_meta_input(c);
}

static bool outline(rush_call *c) {
    bool outer = rush_thread.outlining;
    rush_thread.outlining = true;
    bool fine = c->op->shape(c);
    rush_thread.outlining = outer;
    return fine && !rush_pending();
}

static bool execute_on_meta(rush_call *c) {
    if (!outline(c)) return false;
    for (int i = 0; i < c->n_out; i++) {
        if (!c->out[i]->storage->data && !rush_marks(c->out[i]->storage)) c->out[i]->storage->marks = RUSH_META;
    }
    bool writes_values = c->dest && !rush_is_meta(c->dest);
    for (int i = 0; i < c->n_in; i++)
        writes_values |= c->in[i] && c->op->writes & rush_input_bit(i) && !rush_is_meta(c->in[i]);
    if (!RUSH_CHECK(!writes_values, RUSH_NOT_IMPLEMENTED, "can't copy out of a meta tensor: it has no data"))
        return false;
    if (c->dest && rush_fit_destination(c, c->out[0])) c->out[0] = c->dest, c->dest->storage->marks |= RUSH_META;
    return !rush_pending();
}

// ---- The call

bool rush_execute(rush_call *c) {
    const rush_op *op = c->op;
    if (op->kind != RUSH_VIEW && makes_meta(c)) return execute_on_meta(c);
    if (!op->shape(c) || rush_pending()) return false;
    if (op->kind == RUSH_VIEW) return true;
    rush_scope scope = rush_open();
    if (op->check && !op->check(c)) return rush_leave(scope);
    if (!c->dest) {
        run(c);
    } else if (rush_fit_destination(c, c->out[0]) && has_own_elements(c)) {
        if (can_write_directly(c)) c->out[0] = c->dest;
        else if (overlaps_plainly(c)) return rush_leave(scope);
        run(c);
        rush_copy_data(c->dest, c->out[0]);
        c->out[0] = c->dest;
    }
    return rush_thread.owned_count == scope.height_ ? !rush_pending() : rush_leave(scope);
}
