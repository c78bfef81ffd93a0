// A custom op: a running average, as a plain C loop with its own derivative. It then works under autograd, vmap and
// compile, and a Program that was exported from Python with an op of the same name runs with it.
#include <stdio.h>

#include "rushlight.h"

static const rush_custom_op *smooth_op;

static rush_tensor *smooth(rush_tensor *x, double rate) {
    return rush_at(rush_call_op(smooth_op, (rush_op_call){.inputs = RUSH_LIST(x, rush_number(rate))}), 0);
}

// y[i] = (1 - rate) y[i - 1] + rate x[i]
static rush_list kernel(const rush_op_call *call) {
    rush_tensor *x = call->inputs.items[0];
    const double rate = rush_item(call->inputs.items[1]);
    if (rush_dim(x) != 1) rush_raise(RUSH_VALUE_ERROR, "smooth: x must be a vector");
    rush_tensor *y = rush_zeros_with(rush_shape(x), RUSH_FLOAT64);
    double *values = rush_data(y);
    if (!rush_to_data(x, values, rush_numel(x), RUSH_FLOAT64)) return (rush_list){0};
    for (int64_t i = 0; i < rush_numel(x); i++) values[i] = (i ? (1 - rate) * values[i - 1] : 0) + rate * values[i];
    return rush_keep(RUSH_LIST(rush_to(y, rush_dtype_of(x))));
}

static rush_list fake(const rush_op_call *call) { return rush_keep(RUSH_LIST(rush_empty_like(call->inputs.items[0]))); }

// The op is linear, and its transpose is the same average taken from the other end.
static rush_list backward(rush_context *context, rush_list grads) {
    const double rate = rush_item(context->saved.items[1]);
    rush_tensor *grad = rush_flip(smooth(rush_flip(grads.items[0], RUSH_INTS(0)), rate), RUSH_INTS(0));
    return rush_keep(RUSH_LIST(grad, NULL));
}

static rush_list smooth_by_half(rush_list inputs, void *unused) {
    return rush_keep(RUSH_LIST(smooth(inputs.items[0], 0.5)));
}

int main(void) {
    const rush_op_rules rules = {.kernel = kernel, .fake = fake, .backward = backward};
    smooth_op = rush_define_op("example::smooth(Tensor x, float rate) -> Tensor", rules);

    rush_scope scope = rush_enter();
    rush_tensor *x = rush_set_requires_grad(rush_ones(RUSH_INTS(3)), true);
    rush_tensor *y = smooth(x, 0.5);
    rush_backward(rush_sum(y));
    rush_list rows = rush_vmap(smooth_by_half, NULL, RUSH_LIST(rush_eye(3)), (rush_vmap_options){0});
    if (!rush_failed()) {
        printf("value     %s\n", rush_repr(rush_detach(y)));
        printf("gradient  %s\n", rush_repr(rush_get_grad(x)));
        printf("each row\n%s\n", rush_repr(rush_at(rows, 0)));
    }
    if (rush_leave(scope)) return 0;
    fprintf(stderr, "custom_op: %s\n", rush_take_error().message);
    return 1;
}
