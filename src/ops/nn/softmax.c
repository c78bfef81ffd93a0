// softmax and log_softmax: a kernel for rows and one for columns. The primitives' `dim` counts from the end.
#include "call/batching.h"
#include "kernels/nn/softmax.h"
#include "kernels/nn/softmax_columns.h"
#include "tensor/launch.h"

// A tensor as matrices, whose columns run along `dim`.
typedef struct {
    int64_t length, inner;
} lines;

static lines lines_of(const rush_tensor *t, int64_t dim) {
    if (!t->ndim) return (lines){.length = 1, .inner = 1};
    const int d = t->ndim + (int)dim;
    return (lines){.length = t->shape[d], .inner = rush_product(t->shape + d + 1, t->ndim - d - 1)};
}

static rush_work work_of(const rush_tensor *t, lines l) {
    const int64_t columns = rush_smaller(l.inner, RUSH_SOFTMAX_BLOCK);
    return (rush_work){.items = t->numel / (l.length * l.inner) * rush_ceil_div(l.inner, RUSH_SOFTMAX_BLOCK),
                       .cost = 4 * l.length * columns + 100};
}

static bool shape_like_input(const rush_call *c, int64_t dim) {
    const rush_tensor *x = c->in[0];
    return RUSH_REQUIRE(dim < 0 && dim >= -rush_larger(x->ndim, 1), "dim must count from the end of %s",
                        RUSH_SHAPE(x)) &&
           rush_require_float(x) && rush_give(c, rush_new_like(x));
}

static bool softmax_shape(const rush_call *c) {
    return shape_like_input(c, ((const prim_softmax_attrs *)c->attrs)->dim);
}
static void softmax_run(const rush_call *c) {
    const prim_softmax_attrs *how = c->attrs;
    rush_tensor *y = c->out[0];
    const lines l = lines_of(y, how->dim);
    const void *x = rush_packed_data(c->in[0], y->dtype);
    if (l.inner == 1) {
        const rush_softmax_args a = {.width = l.length, .logarithm = how->log, .x = x, .y = rush_write(y)};
        rush_launch(&rush_kernel_softmax, y->dtype, &a, work_of(y, l));
    } else {
        const rush_softmax_columns_args a = {
            .height = l.length, .width = l.inner, .logarithm = how->log, .x = x, .y = rush_write(y)};
        rush_launch(&rush_kernel_softmax_columns, y->dtype, &a, work_of(y, l));
    }
}
static rush_tensor *softmax_vjp(const rush_pullback *p, int input) {
    const prim_softmax_attrs *a = p->attrs;
    return rush_softmax_backward_with(p->grad, p->out[0], a->log, a->dim);
}
// Softmax's Jacobian is symmetric, so backward serves here too.
static rush_tensor *softmax_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const prim_softmax_attrs *a = c->attrs;
    if (!a->log) return rush_softmax_backward_with(tangents[0], c->out[0], false, a->dim);
    return rush_prim_sub(tangents[0], rush_sum_along(rush_mul(tangents[0], rush_exp(c->out[0])), a->dim, true));
}
RUSH_OP(prim_softmax, "_softmax(Tensor input, bool log, int dim=-1) [private]", .shape = softmax_shape,
        .run = softmax_run, .launches = true, .widens = true, .vjp = softmax_vjp, .saves = {RUSH_OUT(0)},
        .jvp = softmax_jvp, .batch = rush_batch_shifting, .cut = rush_cut_lines);

static bool softmax_backward_shape(const rush_call *c) {
    return shape_like_input(c, ((const softmax_backward_attrs *)c->attrs)->dim);
}
static void softmax_backward_run(const rush_call *c) {
    const softmax_backward_attrs *how = c->attrs;
    rush_tensor *grad_x = c->out[0];
    const lines l = lines_of(grad_x, how->dim);
    const void *grad = rush_packed_data(c->in[0], grad_x->dtype), *y = rush_packed_data(c->in[1], grad_x->dtype);
    if (l.inner == 1) {
        const rush_softmax_backward_args a = {
            .width = l.length, .logarithm = how->log, .grad = grad, .y = y, .grad_x = rush_write(grad_x)};
        rush_launch(&rush_kernel_softmax_backward, grad_x->dtype, &a, work_of(grad_x, l));
    } else {
        const rush_softmax_columns_backward_args a = {.height = l.length,
                                                      .width = l.inner,
                                                      .logarithm = how->log,
                                                      .grad = grad,
                                                      .y = y,
                                                      .grad_x = rush_write(grad_x)};
        rush_launch(&rush_kernel_softmax_columns_backward, grad_x->dtype, &a, work_of(grad_x, l));
    }
}
static rush_tensor *softmax_backward(const rush_call *c) {
    const softmax_backward_attrs *a = c->attrs;
    rush_tensor *grad = c->in[0], *y = c->in[1];
    if (a->log) return rush_prim_sub(grad, rush_mul(rush_exp(y), rush_sum_along(grad, a->dim, true)));
    return rush_mul(y, rush_prim_sub(grad, rush_sum_along(rush_mul(grad, y), a->dim, true)));
}
RUSH_OP(softmax_backward, "_softmax_backward_data(Tensor grad, Tensor result, bool log, int dim=-1) [private]",
        .shape = softmax_backward_shape, .run = softmax_backward_run, .launches = true, .widens = true,
        .compose = softmax_backward, .batch = rush_batch_shifting, .cut = rush_cut_lines);

// Too few columns would leave lanes empty, and a long one would be summed a term at a time. Those become rows.
static bool needs_transposing(const rush_tensor *t, int d) {
    enum { FEWEST_COLUMNS = 16, LONGEST_COLUMN = 512 };
    const lines l = lines_of(t, d - t->ndim);
    return l.inner > 1 && (l.inner < FEWEST_COLUMNS || l.length > LONGEST_COLUMN);
}

static rush_tensor *along(rush_tensor *t, int64_t dim, rush_dtype dtype, bool log) {
    const int d = rush_wrap_dim(dim, t->ndim);
    if (dtype) t = rush_cast(t, dtype);
    if (rush_pending()) return NULL;
    return needs_transposing(t, d)
               ? rush_contiguous(rush_transpose(rush_prim_softmax(rush_transpose(t, d, -1), log), d, -1))
               : rush_prim_softmax_with(t, log, t->ndim ? d - t->ndim : -1);
}

static bool cut_if_transposed(const rush_call *c, rush_cut *cut) {
    const rush_tensor *x = c->in[0];
    return needs_transposing(x, rush_wrap_dim(((const softmax_attrs *)c->attrs)->dim, x->ndim)) &&
           rush_cut_lines(c, cut);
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
