// Running an op as its composition, with the same effect as the op.
#include "autograd/autograd.h"
#include "call/cuts.h"
#include "call/interceptor.h"

// Keeps the results, and releases the composition's temporaries.
static void keep_results(rush_call *c, rush_scope scope) {
    if (c->n_out == 1) {
        c->out[0] = rush_leave_with(scope, c->out[0]);
        return;
    }
    int kept = rush_pending() ? 0 : c->n_out;
    for (int i = 0; i < kept; i++) rush_hold(c->out[i]);
    rush_leave(scope);
    for (int i = 0; i < kept; i++) rush_own(c->out[i]);
}

void rush_run_composed(rush_call *c, bool guarded) {
    if (!guarded && rush_intercept(c)) return;
    rush_scope scope = rush_open();
    uint64_t first_new_node = rush_thread.next_sequence;
    rush_tensor *dest = c->dest;
    if (!rush_has_key(RUSH_KEY_META) && rush_has_meta_input(c) && !rush_require_one_device(c)) return;
    if (c->op->cut && !guarded && rush_has_large_input(c) && rush_compose_in_pieces(c)) {
        keep_results(c, scope);
        return;
    }
    if (guarded && dest && !c->op->works_inplace && !rush_protect_inputs(c, RUSH_INS_FROM(0))) return;
    if (!c->op->works_inplace) c->dest = NULL;
    // What it makes along the way from meta inputs is meta too.
    const bool meta = rush_set_key(RUSH_KEY_META, rush_has_key(RUSH_KEY_META) || rush_has_meta_input(c));
    rush_tensor *first = c->op->compose(c);
    rush_set_key(RUSH_KEY_META, meta);
    c->dest = dest;
    if (c->n_out) c->out[0] = first;
    if (guarded && first && c->op->node) rush_rename_node(first, first_new_node, c->op->node);
    if (first && dest && !(c->op->works_inplace && first == dest) && rush_fit_destination(c, first))
        rush_copy_(dest, first);
    keep_results(c, scope);
}
