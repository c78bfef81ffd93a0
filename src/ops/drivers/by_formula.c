#include "ops/drivers/by_formula.h"

// A call, some of whose inputs a transform supplies.
typedef struct {
    rush_call call;
    int count, places[RUSH_MAX_INPUTS];
    rush_tensor *varied[RUSH_MAX_INPUTS];
} partial_call;

static void vary(partial_call *p, int input) {
    p->places[p->count] = input;
    p->varied[p->count++] = p->call.in[input];
}

static rush_list evaluate(rush_list varied, void *context) {
    const partial_call *p = context;
    rush_tensor *in[RUSH_MAX_INPUTS], *out[RUSH_MAX_INPUTS];
    memcpy(in, p->call.in, p->call.n_in * sizeof *in);
    for (int i = 0; i < varied.count; i++) in[p->places[i]] = varied.items[i];
    rush_call call = {.op = p->call.op, .in = in, .n_in = p->call.n_in, .attrs = p->call.attrs, .out = out, .n_out = 1};
    return rush_pending() ? (rush_list){0} : rush_keep(RUSH_LIST(call.op->compose(&call)));
}

rush_tensor *rush_jvp_by_formula(const rush_call *c, rush_tensor *const *tangents) {
    partial_call p = {*c};
    rush_tensor *given[RUSH_MAX_INPUTS];
    for (int i = 0; i < c->n_in; i++) {
        if (tangents[i]) {
            given[p.count] = tangents[i];
            vary(&p, i);
        }
    }
    return rush_at(rush_jvp(evaluate, &p, (rush_list){p.varied, p.count}, (rush_list){given, p.count}, NULL), 0);
}

rush_tensor *rush_vjp_by_formula(const rush_call *backward, const rush_op *op) {
    partial_call p = {{.op = op, .in = backward->in + 1, .n_in = op->schema->inputs, .attrs = backward->attrs}};
    for (int i = 0; i < backward->n_out; i++) {
        if (p.call.in[i]) vary(&p, i);
        else backward->out[i] = rush_new_zeros(backward->in[0], RUSH_INTS(0));
    }
    rush_list grads = rush_vjp(evaluate, &p, (rush_list){p.varied, p.count}, RUSH_LIST(backward->in[0]), NULL);
    for (int i = 0; i < p.count; i++) backward->out[p.places[i]] = rush_at(grads, i);
    return backward->out[0];
}
