// The three products of a pattern, which are one another's derivatives. With values v and dense matrices x and y:
//
//   PLAIN(v, x) = A x          TRANSPOSED(v, y) = A' y          SAMPLED(y, x) = y x' at the pattern
#include "kernels/sparse/products.h"
#include "ops/sparse/sparse.h"
#include "tensor/launch.h"

typedef enum { PLAIN, TRANSPOSED, SAMPLED } product;

static rush_sparse_product_args describe(rush_pattern *p, const rush_lines *lines, rush_tensor *x) {
    return (rush_sparse_product_args){.width = x->shape[1],
                                      .count = p->count,
                                      .offsets = rush_read(lines->offsets),
                                      .columns = rush_read(lines->crossing),
                                      .order = lines->order ? rush_read(lines->order) : NULL,
                                      .x = rush_packed_data(x, x->dtype)};
}

static rush_work work_of(const rush_sparse_product_args *a, const rush_lines *lines) {
    return (rush_work){.items = lines->count, .cost = (a->count / rush_larger(lines->count, 1) + 1) * (a->width + 4)};
}

static rush_tensor *compute(product kind, rush_pattern *p, rush_tensor *first, rush_tensor *x) {
    const rush_lines lines = kind == TRANSPOSED ? rush_columns_of(p) : rush_rows_of(p);
    if (rush_pending() || !rush_allow_sparse()) return NULL;
    rush_tensor *y =
        rush_new_buffer(kind == SAMPLED ? RUSH_INTS(p->count) : RUSH_INTS(lines.count, x->shape[1]), x->dtype);
    rush_sparse_product_args a = describe(p, &lines, x);
    a.values = a.left = rush_packed_data(first, x->dtype);
    if (rush_pending()) return NULL;
    a.y = rush_write(y);
    rush_launch(kind == SAMPLED ? &rush_kernel_sampled_product : &rush_kernel_sparse_product, x->dtype, &a,
                work_of(&a, &lines));
    return y;
}

// ---- As a custom function. Its inputs are the two factors and the kind, and its data is the pattern.

static rush_tensor *multiply(product kind, rush_pattern *p, rush_tensor *first, rush_tensor *second);

static product kind_in(rush_list inputs) { return (product)rush_first_integer(inputs.items[2]); }

static rush_list forward(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(compute(kind_in(inputs), context->data, inputs.items[0], inputs.items[1])));
}

static void release_pattern(void *p) { rush_drop(((rush_pattern *)p)->handle); }

static void setup(rush_context *context, rush_list inputs, rush_list outputs) {
    const bool *needs = context->needs_grad;
    rush_hold(((rush_pattern *)context->data)->handle);
    context->release = release_pattern;
    context->materialize_grads = false;
    context->saved =
        rush_keep(RUSH_LIST(needs[1] ? inputs.items[0] : NULL, needs[0] ? inputs.items[1] : NULL, inputs.items[2]));
    context->saved_for_jvp = inputs;
}

static rush_list backward(rush_context *context, rush_list grads) {
    rush_pattern *p = context->data;
    const product kind = kind_in(context->saved);
    rush_tensor *grad = grads.items[0], *first = context->saved.items[0], *second = context->saved.items[1];
    rush_tensor *found[3] = {NULL};
    if (grad && context->needs_grad[0] && context->needs_grad[1]) grad = rush_contiguous(grad);
    if (grad && context->needs_grad[0])
        found[0] = kind == PLAIN        ? multiply(SAMPLED, p, grad, second)
                   : kind == TRANSPOSED ? multiply(SAMPLED, p, second, grad)
                                        : multiply(PLAIN, p, grad, second);
    if (grad && context->needs_grad[1])
        found[1] = kind == SAMPLED ? multiply(TRANSPOSED, p, grad, first)
                                   : multiply(kind == PLAIN ? TRANSPOSED : PLAIN, p, first, grad);
    return rush_keep((rush_list){found, 3});
}

static rush_list jvp(rush_context *context, rush_list tangents) {
    const rush_list in = context->saved_for_jvp;
    rush_tensor *a = tangents.items[0], *b = tangents.items[1];
    if (a) a = multiply(kind_in(in), context->data, a, in.items[1]);
    if (b) b = multiply(kind_in(in), context->data, in.items[0], b);
    return rush_keep(RUSH_LIST(a && b ? rush_add(a, b) : a ? a : b));
}

// A batch of dense matrices is one wider matrix. Anything else goes a sample at a time.
static rush_list vmap(rush_context *context, rush_list inputs, const bool *batched, int64_t size,
                      rush_randomness randomness) {
    const product kind = kind_in(inputs);
    rush_tensor *first = inputs.items[0], *second = inputs.items[1];
    if (kind != SAMPLED && !batched[0]) {
        rush_tensor *wide = multiply(kind, context->data, first, rush_flatten_with(rush_transpose(second, 0, 1), 1, 2));
        return rush_keep(RUSH_LIST(rush_transpose(rush_unflatten(wide, 1, RUSH_INTS(size, second->shape[2])), 0, 1)));
    }
    const int count = rush_result_count(size);
    rush_tensor **samples = count < 0 ? NULL : rush_scratch(count, sizeof *samples);
    for (int i = 0; samples && i < count; i++)
        samples[i] = multiply(kind, context->data, batched[0] ? rush_select(first, 0, i) : first,
                              batched[1] ? rush_select(second, 0, i) : second);
    return rush_keep(RUSH_LIST(samples ? rush_stack((rush_list){samples, count}) : NULL));
}

static rush_tensor *multiply(product kind, rush_pattern *p, rush_tensor *first, rush_tensor *second) {
    static const rush_custom function = {
        .name = "SparseMm", .forward = forward, .setup = setup, .backward = backward, .jvp = jvp, .vmap = vmap};
    if (rush_pending()) return NULL;
    if (!rush_may_differentiate(first) && !rush_may_differentiate(second)) return compute(kind, p, first, second);
    return rush_at(rush_apply(&function, RUSH_LIST(first, second, rush_integer(kind)), p), 0);
}

// ---- For any dtype

static rush_tensor *multiply_any(product kind, rush_pattern *p, rush_tensor *first, rush_tensor *second) {
    if (rush_pending() || !rush_require_same_dtype(first, second) ||
        !RUSH_CHECK(first->dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED, "bool matrices can't be multiplied"))
        return NULL;
    if (rush_is_complex(first->dtype)) {
        rush_tensor *a = rush_real(first), *b = rush_imag(first), *c = rush_real(second), *d = rush_imag(second);
        return rush_complex(rush_sub(multiply(kind, p, a, c), multiply(kind, p, b, d)),
                            rush_add(multiply(kind, p, a, d), multiply(kind, p, b, c)));
    }
    const rush_dtype wide = rush_dtypes[first->dtype].compute;
    return rush_cast(multiply(kind, p, rush_cast(first, wide), rush_cast(second, wide)), first->dtype);
}

rush_tensor *rush_multiply_entries(rush_entries e, rush_tensor *x, bool transposed) {
    return multiply_any(transposed ? TRANSPOSED : PLAIN, e.pattern, e.values, x);
}

rush_tensor *rush_sample_product(rush_pattern *p, rush_tensor *a, rush_tensor *b) {
    return multiply_any(SAMPLED, p, a, b);
}

// The kernel finds each winner. Ops then pick its two factors, which gives the derivatives.
rush_tensor *rush_extreme_terms(rush_entries e, rush_tensor *x, bool least) {
    const rush_lines rows = rush_rows_of(e.pattern);
    if (rush_pending() || !rush_require_float(x) || !rush_require_same_dtype(e.values, x) ||
        !rush_require_unbatched("sparse_mm", x) || !rush_require_unbatched("sparse_mm", e.values))
        return NULL;
    rush_tensor *wide = rush_packed(x, rush_dtypes[x->dtype].compute);
    rush_tensor *winners = rush_new_buffer(RUSH_INTS(rows.count, x->shape[1]), RUSH_INT64);
    if (rush_pending()) return NULL;
    rush_sparse_product_args a = describe(e.pattern, &rows, wide);
    a.values = rush_packed_data(e.values, wide->dtype);
    a.least = least;
    a.y = rush_write(winners);
    rush_launch(&rush_kernel_sparse_extreme, wide->dtype, &a, work_of(&a, &rows));
    rush_tensor *columns = rush_pad_with(rows.crossing, RUSH_INTS(0, 1), "constant", rush_integer(x->shape[0]));
    rush_tensor *factors = rush_take(rush_pad(e.values, RUSH_INTS(0, 1)), winners);
    return rush_mul(factors, rush_gather(rush_pad(x, RUSH_INTS(0, 0, 0, 1)), 0, rush_take(columns, winners)));
}
