// grad, vjp and jvp: a function run at an autograd level of its own.
#include "autograd/forward.h"
#include "autograd/recompute.h"
#include "transforms/transforms.h"

static rush_list wrap_inputs(const rush_level *level, rush_list inputs) {
    rush_tensor **wrapped = rush_new_items(inputs.count);
    for (int i = 0; wrapped && i < inputs.count; i++) {
        rush_tensor *t = inputs.items[i];
        if (RUSH_REQUIRE(t && rush_is_inexact(t->dtype),
                         "input %d must be a floating point tensor to be differentiated, not %s", i,
                         t ? RUSH_DTYPE(t) : "NULL"))
            wrapped[i] = rush_wrap(level, t);
    }
    return rush_list_of(wrapped, inputs.count);
}

// What f returns, as tensors of this level, and in `results` as tensors of the one below.
static rush_list call_at(const rush_level *level, rush_callable *f, rush_list inputs, rush_list *results) {
    rush_list returned = rush_call_back(f, inputs);
    rush_tensor **own = rush_new_items(2 * (int64_t)returned.count);
    for (int i = 0;
         own && i < returned.count && RUSH_CHECK(returned.items[i], RUSH_VALUE_ERROR, "result %d is NULL", i); i++)
        own[returned.count + i] = rush_unwrap(level, own[i] = rush_at_this_level(returned.items[i]));
    *results = own ? rush_list_of(own + returned.count, returned.count) : (rush_list){0};
    return rush_list_of(own, returned.count - f->aux);
}

// ---- Reverse mode

bool rush_record_tape(rush_callable *f, rush_list inputs, rush_tape *tape, rush_list *results) {
    rush_level level = {.stops_tracking = !rush_tracks_history(), .in_inference = rush_thread.inference};
    const char *refusal = rush_disable_hooks_for_transform();
    bool grad_mode = rush_set_grad_enabled(true), inference = rush_set_inference_mode(false);
    rush_push_level(&level);
    tape->inputs = wrap_inputs(&level, inputs);
    for (int i = 0; i < tape->inputs.count; i++) tape->inputs.items[i]->wants_grad = true;
    tape->outputs = call_at(&level, f, tape->inputs, results);
    for (int i = 0; i < tape->outputs.count; i++) rush_grad_fn(tape->outputs.items[i]);
    rush_pop_level(&level);
    rush_set_grad_enabled(grad_mode);
    rush_set_inference_mode(inference);
    rush_thread.packing_refusal = refusal;
    return !rush_pending();
}

// The level is over by now, so the pass records nothing of its own, while the levels below see it as usual.
rush_list rush_pull_back(rush_tape tape, rush_list cotangents, unsigned flags) {
    rush_tensor **outputs = RUSH_REQUIRE(cotangents.count == tape.outputs.count, "got %d cotangents for %d outputs",
                                         cotangents.count, tape.outputs.count)
                                ? rush_new_items(2 * (int64_t)cotangents.count)
                                : NULL;
    if (!outputs || !tape.inputs.count) return (rush_list){0};
    rush_tensor **grads = outputs + cotangents.count;
    int count = 0;
    for (int i = 0; i < cotangents.count; i++) {
        if (rush_needs_grad(tape.outputs.items[i])) {
            outputs[count] = tape.outputs.items[i];
            grads[count++] = cotangents.items[i];
        }
    }
    return rush_gradients((rush_list){outputs, count}, (rush_list){grads, count}, tape.inputs,
                          flags | RUSH_MATERIALIZE_GRADS);
}

static unsigned as_grad_mode_says(void) { return rush_is_grad_enabled() ? RUSH_CREATE_GRAPH : 0; }

rush_list rush_grad_of(rush_callable *f, rush_list inputs, rush_list *results) {
    const char *outer = rush_begin_op("grad");
    rush_tape tape;
    rush_list grads = {0};
    if (rush_record_tape(f, inputs, &tape, results) &&
        RUSH_REQUIRE(tape.outputs.count == 1 && tape.outputs.items[0]->ndim == 0,
                     "the function must return one scalar tensor, not %d, the first of shape %s", tape.outputs.count,
                     RUSH_SHOW(rush_shape(rush_at(tape.outputs, 0)))))
        grads = rush_pull_back(tape, RUSH_LIST(NULL), as_grad_mode_says());
    rush_end_op(outer);
    return grads;
}

rush_list rush_grad(rush_function *f, void *context, rush_list inputs, rush_tensor **value) {
    rush_list results = {0}, grads = rush_grad_of(&(rush_callable){.f = f, .context = context}, inputs, &results);
    if (value) *value = rush_at(results, 0);
    return grads;
}

rush_list rush_vjp(rush_function *f, void *context, rush_list inputs, rush_list cotangents, rush_list *outputs) {
    const char *outer = rush_begin_op("vjp");
    rush_tape tape;
    rush_record_tape(&(rush_callable){.f = f, .context = context}, inputs, &tape, outputs ? outputs : &(rush_list){0});
    rush_list grads = rush_pull_back(tape, cotangents, as_grad_mode_says());
    rush_end_op(outer);
    return grads;
}

// ---- Forward mode

rush_list rush_jvp_of(rush_callable *f, rush_list inputs, rush_list tangents, rush_list *results, bool strict) {
    const char *outer = rush_begin_op("jvp");
    rush_level level = {0};
    rush_push_level(&level);
    if (RUSH_REQUIRE(tangents.count == inputs.count, "got %d tangents for %d inputs", tangents.count, inputs.count))
        rush_begin_forward();
    rush_list duals = wrap_inputs(&level, inputs);
    for (int i = 0; i < duals.count; i++) rush_give_tangent(duals.items[i], rush_wrap(&level, tangents.items[i]));

    rush_list outputs = call_at(&level, f, duals, results);
    rush_tensor **pushed = rush_new_items(outputs.count);
    for (int i = 0; pushed && i < outputs.count; i++) {
        rush_tensor *tangent = rush_tangent(outputs.items[i]);
        (void)RUSH_REQUIRE(tangent || !strict,
                           "output %d does not depend on the inputs, which strict=True does not allow", i);
        pushed[i] = rush_unwrap(&level, tangent ? tangent : rush_zeros_like(outputs.items[i]));
    }
    rush_list kept = rush_keep(rush_list_of(pushed, outputs.count));
    rush_pop_level(&level);
    rush_end_op(outer);
    return kept;
}

rush_list rush_jvp(rush_function *f, void *context, rush_list inputs, rush_list tangents, rush_list *outputs) {
    return rush_jvp_of(&(rush_callable){.f = f, .context = context}, inputs, tangents,
                       outputs ? outputs : &(rush_list){0}, false);
}
