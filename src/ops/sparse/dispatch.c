// Where a call with a sparse tensor goes. Each way is a composition, so its own calls meet the levels and autograd.
#include "ops/sparse/sparse.h"
#include "tensor/overrides.h"

static bool is_pointwise(const rush_op *op) {
    return op->schema->outputs == 1 && (op->kind == RUSH_POINTWISE || op->cut == rush_cut_pointwise);
}

// A fast path's composition is a formula for dense tensors.
static rush_sparse_rule *rule_of(const rush_op *op) {
    return op->on_sparse      ? op->on_sparse
           : is_pointwise(op) ? rush_sparse_pointwise_rule
           : op->shape        ? NULL
                              : op->compose;
}

rush_tensor *rush_assign_sparse(rush_tensor *dest, rush_tensor *source) {
    if (rush_pending() ||
        !RUSH_REQUIRE(
            !dest->storage->read_only,
            "a part of a sparse tensor is no view, so a write to it would be lost; write to a clone() of it") ||
        !RUSH_REQUIRE(rush_is_sparse(source), "the result is dense, so it can't be written to a sparse tensor") ||
        !RUSH_CHECK(!rush_thread.level && !dest->level && !dest->dual && !source->dual, RUSH_NOT_IMPLEMENTED,
                    "a sparse tensor can't be written in place inside a transform, or in forward mode") ||
        !RUSH_REQUIRE(rush_same_shape(dest, source),
                      "the result has shape %s, which doesn't match the destination's %s", RUSH_SHAPE(source),
                      RUSH_SHAPE(dest)))
        return NULL;
    source = rush_to_layout(rush_cast(source, dest->dtype), rush_get_layout(dest));
    const bool records = source && rush_tracks_history() && (rush_needs_grad(dest) || rush_needs_grad(source));
    const rush_contents contents =
        source && rush_may_write(dest, records) ? rush_contents_of(source) : (rush_contents){0};
    if (!contents.values) return NULL;
    rush_set_contents(dest, &contents);
    dest->counter->value++;
    if (records) rush_set_history(dest, source->grad_fn, source->output_index);
    return dest;
}

static void store(const rush_call *c, rush_tensor *result) {
    rush_tensor *dest = c->dest;
    if (!RUSH_REQUIRE(rush_can_cast(result->dtype, dest->dtype),
                      "the result is %s, which can't be cast to the destination's %s", RUSH_DTYPE(result),
                      RUSH_DTYPE(dest)))
        return;
    if (!rush_is_sparse(dest)) {
        if (rush_fit_destination(c, result)) rush_copy_(dest, result);
    } else if (rush_is_sparse(result) && !rush_same_shape(dest, result) &&
               (c->resizes_dest || c->op->kind == RUSH_VIEW)) {
        rush_set_in_place(dest, result);
    } else {
        rush_assign_sparse(dest, result);
    }
}

static void dispatch(rush_call *c) {
    // Their kernels are no ops, so a graph would keep the results as constants.
    if (!RUSH_CHECK(!rush_overrides || !rush_overrides->hides_values(), RUSH_NOT_IMPLEMENTED,
                    "sparse tensors can't be used under make_fx or FakeTensorMode"))
        return;
    rush_call call = *c;
    const rush_op *chosen = !c->op->on_sparse && c->op->select ? c->op->select(c) : NULL;
    if (chosen) {
        call.op = chosen;
        call.n_in = chosen->schema->inputs;
    }
    rush_sparse_rule *rule = rule_of(call.op);
    if (rush_pending() || !RUSH_CHECK(rule, RUSH_NOT_IMPLEMENTED,
                                      "sparse tensors are not supported; use to_dense(), or work on values()"))
        return;
    const rush_scope scope = rush_open();
    if (rule == call.op->compose && !call.op->works_inplace) call.dest = NULL;
    rush_tensor *result = rule(&call);
    if (result && c->dest && result != c->dest) store(c, result);
    if (c->dest) result = c->dest;
    if (c->n_out) c->out[0] = c->n_out == 1 ? rush_leave_with(scope, result) : result;
}

const struct rush_sparse_upcalls rush_sparse_upcalls = {.dispatch = dispatch};
