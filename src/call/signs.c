// Calls on conjugated or negated views. They become calls on plain tensors, made of ordinary ops, so no derivative,
// batching rule or kernel knows of signs.
#include "call/signs.h"

#include "call/common.h"

static rush_tensor *memory_of(rush_tensor *t) { return rush_toggle_signs(t, t->signs); }
static rush_tensor *resolved(rush_tensor *t) { return rush_apply_signs(memory_of(t), t->signs); }

static void write_back(rush_tensor *t, rush_tensor *values) {
    if (!rush_pending()) rush_copy_(memory_of(t), rush_apply_signs(values, t->signs));
}

void rush_dispatch_on_copies(rush_call *c) {
    rush_call plain = *c;
    if (!(plain.in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0}))) return;
    if (c->dest && c->dest->signs) plain.dest = resolved(c->dest);
    for (int i = 0; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t && t->signs) plain.in[i] = t == c->dest ? plain.dest : resolved(t);
    }
    rush_list given = rush_keep((rush_list){plain.in, c->n_in});  // the call may replace entries
    if (!rush_pending()) rush_dispatch(&plain);
    for (int i = 0; i < given.count; i++) {
        if (plain.op->writes & rush_input_bit(i) && given.items[i] != c->in[i]) write_back(c->in[i], given.items[i]);
    }
    if (plain.dest == c->dest || rush_pending()) return;
    if (rush_fit_destination(c, plain.dest)) write_back(c->dest, plain.dest);
    c->out[0] = c->dest;
}
