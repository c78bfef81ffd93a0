// A batch level's part of the op call.
#include "call/batching.h"
#include "transforms/transforms.h"

// The op's shape rule runs on the wrappers first, so that errors speak of one sample and rules know its results.
static void apply_rule(rush_call *c, const rush_level *level) {
    rush_tensor *room[3 * RUSH_MAX_INPUTS];
    int count = 2 * c->n_in + c->n_out;
    rush_tensor **in = count <= RUSH_LENGTH(room) ? room : rush_scratch(count, sizeof *room);
    if (!in) return;
    rush_tensor **samples = in + c->n_in;
    bool *batched = (bool *)(samples + c->n_out);
    for (int i = 0; i < c->n_in; i++) {
        in[i] = rush_unwrap(level, c->in[i]);
        batched[i] = in[i] != c->in[i];
    }
    if (!c->op->shape(&(rush_call){
            .op = c->op, .in = c->in, .n_in = c->n_in, .attrs = c->attrs, .out = samples, .n_out = c->n_out}) ||
        rush_pending() || !c->n_out)
        return;

    rush_batch b = {.op = c->op,
                    .attrs = c->attrs,
                    .in = in,
                    .batched = batched,
                    .sample_in = c->in,
                    .sample_out = samples,
                    .out = c->out,
                    .n_in = c->n_in,
                    .n_out = c->n_out,
                    .size = level->size,
                    .randomness = level->randomness};
    rush_descent from = rush_descend();
    c->out[0] = c->op->batch(&b);
    for (int i = 0; i < c->n_out && !rush_pending(); i++) {
        rush_tensor *result = rush_cast(c->out[i], samples[i]->dtype);
        c->out[i] = rush_wrap(level, rush_as_batch_of(&b, result, samples[i]));
    }
    rush_ascend(from);
}

// In place is out of place and then a copy, and the levels below must not save what that overwrites.
static void write_batched(rush_call *c, const rush_level *level) {
    rush_tensor *dest = c->dest, *value = c->in[c->n_in - 1];
    if (c->op != &rush_op_copy && rush_protect_inputs(c, RUSH_INS_FROM(0)))
        value = rush_invoke(&(rush_call){.op = c->op, .in = c->in, .n_in = c->n_in, .attrs = c->attrs});
    if (!value || rush_pending() || (c->op == &rush_op_copy ? !c->op->shape(c) : !rush_fit_destination(c, value)))
        return;
    bool same_draw = c->op->random && level->randomness == RUSH_RANDOMNESS_SAME && dest->level != level->id;
    if (!RUSH_REQUIRE(
            dest->level == level->id || same_draw,
            "inside vmap, a batched value can't be written in place to a tensor that has no batch; use the out-of-place op, or new_zeros"))
        return;
    rush_tensor *source = rush_unwrap(level, value);
    rush_descent from = rush_descend();
    if (same_draw) source = rush_select(source, 0, 0);
    else source = rush_aligned(&(rush_batch){.in = &source, .batched = &(bool){source != value}}, 0, dest->ndim);
    rush_copy_(rush_unwrap(level, dest), source);
    rush_ascend(from);
    c->out[0] = dest;
}

void rush_batch_dispatch(rush_call *c) {
    const rush_level *level = rush_thread.level;
    const rush_op *op = c->op;
    bool concerned = op->random;
    for (int i = 0; i < c->n_in; i++) concerned |= c->in[i] && c->in[i]->level == level->id;
    if (!concerned) rush_lower_level(c);
    else if (op->random && level->randomness == RUSH_RANDOMNESS_ERROR)
        rush_fail(RUSH_RUNTIME_ERROR, "a random op inside vmap needs randomness='same' or 'different'");
    else if (!op->batch && op->compose) rush_run_composed(c, true);
    else if (!op->batch)
        rush_fail(RUSH_RUNTIME_ERROR,
                  "vmap can't batch this: a size would depend on each sample's values, or state would be updated");
    else if (c->dest) write_batched(c, level);
    else apply_rule(c, level);
}
