// Recording a call that makes new tensors: a node for its results, and for views a link to their base.
#include "autograd/forward.h"

void rush_link_view(rush_tensor *view, rush_tensor *parent, rush_view_origin origin) {
    if (parent->is_inference) return;
    // A view that was made a leaf starts a history of its own, so it is a base in turn.
    rush_tensor *base = parent->wants_grad ? NULL : rush_base_of(parent);
    view->base = rush_hold(base ? base : parent);
    view->view_origin = base && parent->view_origin > origin ? parent->view_origin : origin;
    view->history_version = rush_version(view);
}

static rush_view_origin origin_of_views(const rush_op *op) {
    return rush_thread.inference ? RUSH_INFERENCE_VIEW
           : rush_thread.no_grad ? RUSH_NO_GRAD_VIEW
           : op->count           ? RUSH_ONE_OF_MANY_VIEWS
                                 : RUSH_ORDINARY_VIEW;
}

static void record(rush_call *c, bool records, bool carries) {
    if (!rush_lower(c)) return;
    const rush_op *op = c->op;
    if (op->kind == RUSH_VIEW && rush_is_differentiable(op)) {
        for (int i = 0; i < c->n_out; i++) rush_link_view(c->out[i], c->in[0], origin_of_views(op));
    }
    if (!c->n_out || !rush_is_inexact(c->out[0]->dtype)) return;
    rush_node *node = records ? rush_new_node(c) : NULL;
    for (int i = 0; node && i < c->n_out; i++) {
        if (rush_is_inexact(c->out[i]->dtype) && !(i < RUSH_MAX_INPUTS && op->fixed & RUSH_OUT(i)))
            rush_set_history(c->out[i], node, i);
    }
    if (carries) rush_push_tangents(c);  // before the results are saved, which keeps their tangents too
    if (!node) return;
    rush_save_outputs(node, c);
    rush_drop_node(node);
}

void rush_autograd_dispatch(rush_call *c) {
    const rush_op *op = c->op;
    bool records = rush_must_record(c), carries = rush_forward()->on && rush_has_tangents(c);
    if (c->resizes_dest &&
        !RUSH_REQUIRE(
            !records && !carries,
            "out= does not support automatic differentiation, but an argument requires grad or has a tangent"))
        return;
    if (!op->shape || ((records || carries) && op->compose && !rush_is_differentiable(op)))
        rush_run_composed(c, records || carries);
    else if (c->dest && carries) rush_write_with_tangent(c, records);
    else if (c->dest || op->writes) rush_autograd_write(c, records);
    else if (records || carries || op->kind == RUSH_VIEW) record(c, records, carries);
    else rush_lower(c);
}

const struct rush_autograd_upcalls rush_autograd_upcalls = {
    .dispatch = rush_autograd_dispatch,
    .change_layout = rush_change_layout,
    .forget = rush_forget_autograd,
};
