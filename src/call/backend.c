// The backend: works out a primitive's results and checks the call; then runs its kernel now, or defers it.
#include "call/interceptor.h"

// Before the kernel starts, so that it never meets a flush or its failure.
static bool settle_operands(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        bool writes = c->op->writes & rush_input_bit(i);
        if (c->in[i] && !(c->op->models & rush_input_bit(i)) && rush_is_unsettled(c->in[i], writes) &&
            !rush_settle(c->in[i], writes))
            return false;
    }
    return !c->dest || !rush_is_unsettled(c->dest, true) || rush_settle(c->dest, true);
}

// `marks` are those of all the operands' storages.
static void run(const rush_call *c, uint32_t marks) {
    bool empty = !c->op->writes;
    for (int i = 0; i < c->n_out; i++) empty &= c->out[i]->numel == 0;
    if (rush_has_key(RUSH_KEY_DEFER) && !empty && rush_compile_upcalls.defer(c, marks)) return;
    for (int i = 0; i < c->n_out; i++) {
        if (!rush_allocate(c->out[i])) return;
    }
    if (!empty && (!marks || settle_operands(c))) rush_run_kernel(c);
}

// A replay checks as it runs. While it is recorded, indices that are at hand are also checked at their own line.
static bool check(const rush_call *c) {
    if (!rush_has_key(RUSH_KEY_SEAL)) return c->op->check(c);
    bool has_indices = false;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (!t || rush_is_inexact(t->dtype) || t->is_number || c->op->models & rush_input_bit(i)) continue;
        if (rush_marks(t->storage) & RUSH_UNWRITTEN) return true;
        has_indices = true;
    }
    if (!has_indices || c->op->kind == RUSH_POINTWISE || c->op->random) return true;
    rush_set_key(RUSH_KEY_SEAL, false);
    bool fine = c->op->check(c);
    rush_set_key(RUSH_KEY_SEAL, true);
    return fine;
}

static bool require_own_elements(const rush_tensor *dest) {
    for (int d = 0; d < dest->ndim; d++) {
        if (!RUSH_REQUIRE(
                dest->strides[d] != 0 || dest->shape[d] < 2,
                "more than one element of the destination (shape %s, strides %s) is the same memory location; clone() it first",
                RUSH_SHAPE(dest), RUSH_SHOW(rush_strides_of(dest))))
            return false;
    }
    return true;
}

bool rush_prepare_out(const rush_call *c, const rush_tensor *dest) {
    if (c->op->out_rules & RUSH_OUT_APART && !require_own_elements(dest)) return false;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (t && c->op->out_rules & RUSH_OUT_APART &&
            !RUSH_REQUIRE(t != dest && !(rush_ranges_meet(t, dest) && rush_is_dense(t) && rush_is_dense(dest)),
                          "some elements of input %d and of out= are the same memory location; clone() the input first",
                          i + 1))
            return false;
    }
    return true;
}

// A new shape comes with the result's order of dimensions. A storage that must grow takes its other tensors along.
static bool resize_destination(const rush_call *c, const rush_tensor *result) {
    rush_tensor *dest = c->dest;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] == dest && !(c->in[i] = rush_alias(dest))) return false;  // which keeps the old shape
    }
    const int64_t *strides = rush_is_dense(result) ? result->strides : NULL;
    const rush_storage *s = dest->storage;
    const bool has_room = (uint64_t)result->numel + dest->offset <= s->bytes / rush_element_size(dest);
    if (has_room || rush_storage_users(s) > 1 || s->release || rush_is_meta(dest) || dest->signs)
        return rush_resize(dest, rush_shape_of(result), strides);
    const rush_tensor *fresh = rush_allocate(rush_new(rush_shape_of(result), strides, dest->dtype));
    return fresh && rush_adopt_layout(dest, fresh);
}

bool rush_fit_destination(const rush_call *c, const rush_tensor *result) {
    const rush_tensor *dest = c->dest;
    const bool exact = c->resizes_dest && c->op->out_rules & RUSH_OUT_SAME_DTYPE;
    if (!RUSH_REQUIRE(exact ? result->dtype == dest->dtype : rush_can_cast(result->dtype, dest->dtype),
                      "the result is %s, which can't be cast to the destination's %s", RUSH_DTYPE(result),
                      RUSH_DTYPE(dest)))
        return false;
    if (rush_same_shape(result, dest)) return true;
    return RUSH_REQUIRE(c->resizes_dest, "the result has shape %s, which doesn't match the destination's %s",
                        RUSH_SHAPE(result), RUSH_SHAPE(dest)) &&
           resize_destination(c, result) && rush_prepare_out(c, dest);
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
    return c->dest->contiguous || (c->op == &rush_op_copy && c->in[1]->ndim == 0) || require_own_elements(c->dest);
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

static uint32_t marks_of(const rush_call *c) {
    uint32_t marks = c->dest ? rush_marks(c->dest->storage) : 0;
    for (int i = 0; i < c->n_in; i++) marks |= c->in[i] ? rush_marks(c->in[i]->storage) : 0;
    return marks;
}

bool rush_has_meta_input(const rush_call *c) { return RUSH_UNLIKELY(marks_of(c) & RUSH_META); }

// As in PyTorch, a 0-d tensor goes with either device, and so do indices; and anything may be written into a meta
// tensor.
bool rush_require_one_device(const rush_call *c) {
    if (rush_is_meta(c->dest) && !c->resizes_dest) return true;
    bool meets_meta = rush_is_meta(c->dest);
    const rush_tensor *with_values = NULL;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (!t || c->op->models & rush_input_bit(i)) continue;
        const bool may_be_index = !rush_is_inexact(t->dtype) && c->op->kind != RUSH_POINTWISE && c->op != &rush_op_cat;
        meets_meta |= rush_is_meta(t);
        if (!rush_is_meta(t) && t->ndim && !may_be_index) with_values = t;
    }
    return RUSH_REQUIRE(!meets_meta || !with_values || c->op == &rush_op_copy,
                        "expected all tensors to be on the same device, but one is on meta, where it has no data, and "
                        "one of shape %s is on the cpu",
                        RUSH_SHAPE(with_values));
}

static bool is_factory_call(const rush_call *c) {
    bool from_nothing = !c->dest;
    for (int i = 0; from_nothing && i < c->n_in; i++) from_nothing = !c->in[i] || c->in[i]->is_number;
    return from_nothing;
}

// The results' layouts, with no memory.
static bool outline(rush_call *c) {
    const bool outer = rush_set_key(RUSH_KEY_OUTLINE, true);
    bool fine = c->op->shape(c);
    rush_set_key(RUSH_KEY_OUTLINE, outer);
    return fine && !rush_pending();
}

// In meta mode the call is part of another, which has been checked, and may have made constants of its own.
static bool execute_on_meta(rush_call *c) {
    if ((!rush_has_key(RUSH_KEY_META) && !rush_require_one_device(c)) || !outline(c)) return false;
    for (int i = 0; i < c->n_out; i++) {
        if (!c->out[i]->storage->data && !rush_marks(c->out[i]->storage)) c->out[i]->storage->marks = RUSH_META;
    }
    bool writes_values = c->dest && !rush_is_meta(c->dest);
    for (int i = 0; i < c->n_in; i++)
        writes_values |= c->in[i] && c->op->writes & rush_input_bit(i) && !rush_is_meta(c->in[i]);
    if (!RUSH_CHECK(!writes_values, RUSH_NOT_IMPLEMENTED, "can't copy out of a meta tensor: it has no data"))
        return false;
    if (c->dest && rush_fit_destination(c, c->out[0])) {
        c->out[0] = c->dest;
        c->dest->storage->marks |= RUSH_META;
    }
    return !rush_pending();
}

// ---- The call

static void run_into_destination(rush_call *c, uint32_t marks) {
    if (!rush_fit_destination(c, c->out[0]) || !has_own_elements(c)) return;
    if (can_write_directly(c)) c->out[0] = c->dest;
    else if (overlaps_plainly(c)) return;
    run(c, marks);
    if (c->out[0] != c->dest && !rush_pending())
        run(&(rush_call){.op = &rush_op_copy,
                         .in = (rush_tensor *[]){c->dest, c->out[0]},
                         .n_in = 2,
                         .attrs = rush_schema_copy.defaults,
                         .dest = c->dest,
                         .out = &c->dest,
                         .n_out = 1},
            marks | rush_marks(c->out[0]->storage));
    c->out[0] = c->dest;
}

bool rush_execute(rush_call *c) {
    const rush_op *op = c->op;
    if (rush_intercept(c)) return !rush_pending();
    if (op->kind == RUSH_VIEW || !op->run) return op->shape(c) && !rush_pending();
    uint32_t marks = marks_of(c);
    if (RUSH_UNLIKELY(marks & RUSH_META || (rush_has_key(RUSH_KEY_META) && is_factory_call(c))))
        return execute_on_meta(c);
    if (rush_has_key(RUSH_KEY_DEFER) ? !outline(c) : !op->shape(c) || rush_pending()) return false;
    rush_scope scope = rush_open();
    if (op->check && !check(c)) return rush_leave(scope);
    if (c->dest) run_into_destination(c, marks);
    else run(c, marks);
    return rush_thread.owned_count == scope.height_ ? !rush_pending() : rush_leave(scope);
}
