// softmax and log_softmax: a kernel over the last dimension, and a transpose around it for any other.
#include "call/batching.h"
#include "kernels/nn/softmax.h"
#include "tensor/launch.h"

static int64_t width_of(const rush_tensor *t) { return rush_length(t, t->ndim - 1); }
static rush_work rows_of(const rush_tensor *t) {
    return (rush_work){.items = t->numel / width_of(t), .cost = 4 * width_of(t) + 100};
}

static bool shape_like_input(const rush_call *c) {
    return rush_require_float(c->in[0]) && rush_give(c, rush_new_like(c->in[0]));
}

static void softmax_run(const rush_call *c) {
    rush_tensor *y = c->out[0];
    const rush_softmax_args a = {.width = width_of(y),
                                 .logarithm = ((const prim_softmax_attrs *)c->attrs)->log,
                                 .x = rush_packed_data(c->in[0], y->dtype),
                                 .y = rush_write(y)};
    rush_launch(&rush_kernel_softmax, y->dtype, &a, rows_of(y));
}
static rush_tensor *softmax_vjp(const rush_pullback *p, int input) {
    return rush_softmax_backward(p->grad, p->out[0], ((const prim_softmax_attrs *)p->attrs)->log);
}
// Softmax's Jacobian is symmetric, so backward serves here too.
static rush_tensor *softmax_jvp(const rush_call *c, rush_tensor *const *tangents) {
    if (!((const prim_softmax_attrs *)c->attrs)->log) return rush_softmax_backward(tangents[0], c->out[0], false);
    return rush_prim_sub(tangents[0], rush_sum_along(rush_mul(tangents[0], rush_exp(c->out[0])), -1, true));
}
RUSH_OP(prim_softmax, "_softmax(Tensor input, bool log) [private]", .shape = shape_like_input, .run = softmax_run,
        .launches = true, .widens = true, .vjp = softmax_vjp, .saves = {RUSH_OUT(0)}, .jvp = softmax_jvp,
        .batch = rush_batch_shifting, .cut = rush_cut_rows);

static void softmax_backward_run(const rush_call *c) {
    rush_tensor *grad_x = c->out[0];
    const rush_softmax_backward_args a = {.width = width_of(grad_x),
                                          .logarithm = ((const softmax_backward_attrs *)c->attrs)->log,
                                          .grad = rush_packed_data(c->in[0], grad_x->dtype),
                                          .y = rush_packed_data(c->in[1], grad_x->dtype),
                                          .grad_x = rush_write(grad_x)};
    rush_launch(&rush_kernel_softmax_backward, grad_x->dtype, &a, rows_of(grad_x));
}
static rush_tensor *softmax_backward(const rush_call *c) {
    rush_tensor *grad = c->in[0], *y = c->in[1];
    if (((const softmax_backward_attrs *)c->attrs)->log)
        return rush_prim_sub(grad, rush_mul(rush_exp(y), rush_sum_along(grad, -1, true)));
    return rush_mul(y, rush_prim_sub(grad, rush_sum_along(rush_mul(grad, y), -1, true)));
}
static bool cut_both(const rush_call *c, rush_cut *cut) {
    return rush_cut_between_lines(c, cut, RUSH_IN(0) | RUSH_IN(1), 1ull << (c->in[0]->ndim - 1));
}
RUSH_OP(softmax_backward, "_softmax_backward_data(Tensor grad, Tensor result, bool log) [private]",
        .shape = shape_like_input, .run = softmax_backward_run, .launches = true, .widens = true,
        .compose = softmax_backward, .batch = rush_batch_shifting, .cut = cut_both);

static rush_tensor *along(rush_tensor *t, int64_t dim, rush_dtype dtype, bool log) {
    int d = rush_wrap_dim(dim, t->ndim);
    bool is_last = d >= t->ndim - 1;
    if (dtype) t = rush_cast(t, dtype);
    return is_last ? rush_prim_softmax(t, log)
                   : rush_contiguous(rush_transpose(rush_prim_softmax(rush_transpose(t, d, -1), log), d, -1));
}

static bool cut_if_transposed(const rush_call *c, rush_cut *cut) {
    return rush_dims_named(c) != 1ull << (c->in[0]->ndim - 1) && rush_cut_lines(c, cut);
}

static rush_tensor *softmax(const rush_call *c) {
    const softmax_attrs *a = c->attrs;
    return along(c->in[0], a->dim, a->dtype, false);
}
RUSH_OP(softmax, "softmax(Tensor input, int dim, Dtype? dtype=None)", .node = "SoftmaxBackward0", .compose = softmax,
        .cut = cut_if_transposed, .takes_complex = true);

static rush_tensor *log_softmax(const rush_call *c) {
    const log_softmax_attrs *a = c->attrs;
    return along(c->in[0], a->dim, a->dtype, true);
}
RUSH_OP(log_softmax, "log_softmax(Tensor input, int dim, Dtype? dtype=None)", .node = "LogSoftmaxBackward0",
        .compose = log_softmax, .cut = cut_if_transposed, .takes_complex = true);
