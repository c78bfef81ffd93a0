// Matrix products.
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/drivers/gemm.h"
#include "ops/sparse/rules.h"

static bool require_numeric_pair(const rush_tensor *a, const rush_tensor *b) {
    return rush_require_same_dtype(a, b) &&
           RUSH_CHECK(a->dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED, "bool tensors can't be multiplied as matrices");
}

static rush_matrix last_two_dims(const rush_tensor *t) {
    return rush_matrix_at(rush_read(t), t->strides[t->ndim - 2], t->strides[t->ndim - 1]);
}

// The product rule, for an op that is linear in each of its first two inputs.
static rush_tensor *product_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *total = c->n_in > 2 ? tangents[2] : NULL;
    for (int i = 0; i < 2; i++) {
        if (!tangents[i]) continue;
        rush_tensor *in[3] = {c->in[0], c->in[1], NULL};
        in[i] = tangents[i];
        rush_tensor *term = rush_invoke(&(rush_call){c->op, in, c->n_in});
        total = total ? rush_prim_add(total, term) : term;
    }
    return total;
}

// Half types have kernels of their own, but small integers don't. `a` is the left operand.
static bool is_always_widened(const rush_tensor *a) {
    return rush_is_narrow(a) && (!rush_is_float(a->dtype) || a->shape[a->ndim - 1] > RUSH_LONGEST_HALF_SUM);
}
static bool must_widen(const rush_tensor *a, const rush_gemm *g) {
    return rush_is_narrow(a) && (is_always_widened(a) || !rush_can_multiply_halves(g));
}

// Each piece widens all of the other matrix again, so it needs enough rows to repay that. A position of the dimension
// that is cut holds `rows` of them.
static bool make_worthwhile(rush_cut *cut, int64_t other_side, int64_t rows) {
    cut->step = rush_larger(cut->step, rush_ceil_div(rush_smaller(4 * other_side, 1024), rows));
    return true;
}

// ---- Batches of matrices

static bool require_inner_sizes(const rush_tensor *a, const rush_tensor *b) {
    return RUSH_REQUIRE(a->ndim && b->ndim && a->shape[a->ndim - 1] == b->shape[b->ndim > 1 ? b->ndim - 2 : 0],
                        "shapes %s and %s cannot be multiplied: their inner sizes must match", RUSH_SHAPE(a),
                        RUSH_SHAPE(b));
}

static bool mm_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0], *b = c->in[1];
    if (!require_inner_sizes(a, b)) return false;
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){a->shape, a->ndim - 2});
    if (!require_numeric_pair(a, b) || !rush_broadcast(&shape, (rush_ints){b->shape, b->ndim - 2})) return false;
    rush_push_dim(&shape, a->shape[a->ndim - 2]);
    rush_push_dim(&shape, b->shape[b->ndim - 1]);
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, a->dtype));
}

static const int64_t *batch_offsets(const rush_tensor *t, const rush_tensor *out) {
    int64_t strides[RUSH_MAX_DIMS];
    for (int d = 0; d < out->ndim - 2; d++) strides[d] = rush_broadcast_stride(t, d, out->ndim);
    return out->ndim > 2 ? rush_offsets_of((rush_ints){out->shape, out->ndim - 2}, strides) : NULL;
}

static void mm_run(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1], *out = c->out[0];
    int64_t m = out->shape[out->ndim - 2], n = out->shape[out->ndim - 1];
    rush_gemm g = {.m = m,
                   .n = n,
                   .k = a->shape[a->ndim - 1],
                   .a = last_two_dims(a),
                   .b = last_two_dims(b),
                   .c = rush_write(out),
                   .c_stride = n};
    if (must_widen(a, &g)) rush_run_widened(c);
    else
        rush_multiply(out->dtype, g, rush_product(out->shape, out->ndim - 2), batch_offsets(a, out),
                      batch_offsets(b, out));
}

static rush_tensor *mm_vjp(const rush_pullback *p, int input) {
    return input == 0 ? rush_prim_mm(p->grad, rush_matrix_transpose(p->in[1]))
                      : rush_prim_mm(rush_matrix_transpose(p->in[0]), p->grad);
}
static rush_tensor *mm_batch(const rush_batch *b) {
    return rush_matmul(rush_aligned(b, 0, b->sample_out[0]->ndim), rush_aligned(b, 1, b->sample_out[0]->ndim));
}
static bool mm_cut(const rush_call *c, rush_cut *cut) {
    const rush_tensor *a = c->in[0], *b = c->in[1];
    if (!is_always_widened(a)) return false;
    if (rush_cut_across(c, cut, RUSH_IN(0) | RUSH_IN(1), 3ull << (c->out[0]->ndim - 2)) && cut->step < cut->length)
        return true;
    if (a->numel >= b->numel)
        return rush_cut_across(c, cut, RUSH_IN(0), ~(1ull << (a->ndim - 2))) &&
               make_worthwhile(cut, b->shape[b->ndim - 1], 1);
    return rush_cut_across(c, cut, RUSH_IN(1), ~(1ull << (b->ndim - 1))) &&
           make_worthwhile(cut, a->shape[a->ndim - 2], 1);
}
RUSH_OP(prim_mm, "mm(Tensor input, Tensor other) [private]", .node = "MmBackward0", .shape = mm_shape, .run = mm_run,
        .launches = true, .widens = true, .vjp = mm_vjp, .saves = {RUSH_IN(1), RUSH_IN(0)}, .jvp = product_jvp,
        .batch = mm_batch, .cut = mm_cut, .widens_itself = true,
        .on_complex = RUSH_COMPLEX_RULE(prim_mm, rush_matrix_product_rule, "MmBackward0"),
        .lowering = RUSH_LOWER_PRODUCT);

// ---- Rows times one matrix, plus a bias: input[..., k] weight[n, k] + bias[n]

static bool addmm_shape(const rush_call *c) {
    const rush_tensor *x = c->in[0], *weight = c->in[1];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(x));
    shape.items[x->ndim - 1] = weight->shape[0];
    return require_numeric_pair(x, weight) && rush_require_same_dtype(x, c->in[2]) &&
           rush_give(c, rush_new(rush_ints_of(&shape), NULL, x->dtype));
}

static void addmm_run(const rush_call *c) {
    rush_tensor *x = c->in[0], *weight = c->in[1], *out = c->out[0];
    int64_t n = weight->shape[0], k = weight->shape[1], m = out->numel / n, strides[2];
    rush_matrix rows = x->contiguous || !rush_strides_for_view(strides, x, RUSH_INTS(m, k))
                           ? rush_matrix_at(rush_packed_data(x, x->dtype), k, 1)
                           : rush_matrix_at(rush_read(x), strides[0], strides[1]);
    rush_matrix columns = rush_matrix_at(rush_read(weight), weight->strides[1], weight->strides[0]);
    const rush_gemm g = {.m = m,
                         .n = n,
                         .k = k,
                         .a = rows,
                         .b = columns,
                         .c = rush_write(out),
                         .addend = rush_packed_data(c->in[2], x->dtype),
                         .c_stride = n};
    if (must_widen(x, &g)) rush_run_widened(c);
    else rush_multiply(out->dtype, g, 1, NULL, NULL);
}

static rush_tensor *as_rows(rush_tensor *t) {
    return t->ndim == 2 ? t : rush_reshape(t, RUSH_INTS(rush_product(t->shape, t->ndim - 1), t->shape[t->ndim - 1]));
}

static rush_tensor *addmm_vjp(const rush_pullback *p, int input) {
    if (input == 0) return rush_prim_addmm(p->grad, rush_matrix_transpose(p->in[1]), NULL);
    return input == 1 ? rush_prim_mm(rush_matrix_transpose(as_rows(p->grad)), as_rows(p->in[0])) : p->grad;
}
static rush_tensor *addmm_batch(const rush_batch *b) {
    if (!b->batched[1] && !b->batched[2]) return rush_prim_addmm(b->in[0], b->in[1], b->in[2]);
    const rush_tensor *x = b->sample_in[0];
    int64_t count = rush_product(x->shape, x->ndim - 1), depth = x->shape[x->ndim - 1];
    rush_tensor *rows =
        rush_reshape(b->in[0], b->batched[0] ? RUSH_INTS(b->size, count, depth) : RUSH_INTS(count, depth));
    rush_tensor *product = rush_matmul(rows, rush_matrix_transpose(b->in[1]));
    return b->in[2] ? rush_prim_add(product, rush_aligned(b, 2, 2)) : product;
}
static bool prim_addmm_cut(const rush_call *c, rush_cut *cut) {
    const rush_tensor *x = c->in[0], *weight = c->in[1];
    const int64_t rows = x->numel / weight->shape[1];
    if (!is_always_widened(x)) return false;
    if (x->numel >= weight->numel)
        return rush_cut_across(c, cut, RUSH_IN(0), 1ull << (x->ndim - 1)) &&
               make_worthwhile(cut, weight->shape[0], rows / cut->length);
    if (!rush_cut_first_dim(c, cut, RUSH_IN(1) | RUSH_IN(2))) return false;
    cut->out[0] = x->ndim - 1;
    return make_worthwhile(cut, rows, 1);
}
RUSH_OP(prim_addmm, "addmm(Tensor input, Tensor weight, Tensor? bias) [private]", .node = "AddmmBackward0",
        .shape = addmm_shape, .run = addmm_run, .launches = true, .widens = true, .vjp = addmm_vjp,
        .saves = {RUSH_IN(1), RUSH_IN(0)}, .jvp = product_jvp, .batch = addmm_batch, .cut = prim_addmm_cut,
        .widens_itself = true, .on_complex = RUSH_COMPLEX_RULE(prim_addmm, rush_affine_rule, "AddmmBackward0"),
        .lowering = RUSH_LOWER_LINEAR);

static const rush_op *select_linear(const rush_call *c) {
    const rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2];
    if (!RUSH_REQUIRE(x->ndim && (weight->ndim == 1 || weight->ndim == 2),
                      "input %s needs at least 1 dimension, and weight %s 1 or 2", RUSH_SHAPE(x), RUSH_SHAPE(weight)) ||
        !RUSH_REQUIRE(x->shape[x->ndim - 1] == weight->shape[weight->ndim - 1],
                      "input %s needs %" PRId64 " columns to match weight %s; these shapes cannot be multiplied",
                      RUSH_SHAPE(x), weight->shape[weight->ndim - 1], RUSH_SHAPE(weight)))
        return NULL;
    return weight->ndim == 2 && (!bias || (bias->ndim == 1 && bias->numel == weight->shape[0])) ? &rush_op_prim_addmm
                                                                                                : NULL;
}
static rush_tensor *linear(const rush_call *c) {
    rush_tensor *product = rush_matmul(c->in[0], rush_t(c->in[1])), *bias = c->in[2];
    return bias && rush_require_same_dtype(c->in[0], bias) ? rush_add(product, rush_expand_as(bias, product)) : product;
}
RUSH_OP(linear, "linear(Tensor input, Tensor weight, Tensor? bias=None, |) [functional]", .select = select_linear,
        .compose = linear, .takes_complex = true, .autocast = rush_autocast_to_half,
        .on_sparse = rush_sparse_linear_rule);

// ---- matmul, and its forms for fixed numbers of dimensions

static const rush_op *select_matmul(const rush_call *c) {
    const rush_tensor *a = c->in[0], *b = c->in[1];
    const bool are_matrices = a->ndim == 2 && b->ndim == 2;
    // A subclass such as a list of edges may stand for a matrix of another size. If not, the primitive refuses it.
    if (!(are_matrices && (a->host_dispatches || b->host_dispatches)) && !require_inner_sizes(a, b)) return NULL;
    return are_matrices || (a->ndim >= 2 && b->ndim > 2) ? &rush_op_prim_mm : NULL;
}
// Against one matrix or vector, the batch is just more rows, and the gradient is one product and not a sum of many.
static rush_tensor *matmul(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1];
    if (b->ndim == 2) return rush_prim_addmm(a, rush_matrix_transpose(b), NULL);
    if (b->ndim == 1) return rush_squeeze_with(rush_prim_addmm(a, rush_unsqueeze(b, 0), NULL), RUSH_INTS(-1));
    return rush_squeeze_with(rush_prim_mm(rush_unsqueeze(a, 0), b), RUSH_INTS(-2));
}
RUSH_OP(matmul, "matmul(Tensor input, Tensor other)", .select = select_matmul, .compose = matmul, .takes_complex = true,
        .autocast = rush_autocast_to_half, .on_sparse = rush_sparse_matmul_rule);

static rush_tensor *product_of_ranks(rush_tensor *a, int a_rank, rush_tensor *b, int b_rank) {
    if (rush_pending() || !rush_require_dims("the first operand", a, a_rank) ||
        !rush_require_dims("the second operand", b, b_rank) ||
        !RUSH_REQUIRE(a_rank < 3 || a->shape[0] == b->shape[0], "the batch sizes of %s and %s must match",
                      RUSH_SHAPE(a), RUSH_SHAPE(b)))
        return NULL;
    return rush_matmul(a, b);
}

static rush_tensor *dot(const rush_call *c) { return product_of_ranks(c->in[0], 1, c->in[1], 1); }
RUSH_OP(dot, "dot(Tensor input, Tensor tensor)", .node = "DotBackward0", .compose = dot, .takes_complex = true);

static rush_tensor *mv(const rush_call *c) { return product_of_ranks(c->in[0], 2, c->in[1], 1); }
RUSH_OP(mv, "mv(Tensor input, Tensor vec)", .node = "MvBackward0", .compose = mv, .takes_complex = true,
        .on_sparse = rush_sparse_mv_rule);

static rush_tensor *mm(const rush_call *c) { return product_of_ranks(c->in[0], 2, c->in[1], 2); }
RUSH_OP(mm, "mm(Tensor input, Tensor mat2)", .compose = mm, .takes_complex = true, .autocast = rush_autocast_to_half,
        .on_sparse = rush_sparse_mm_rule);

static rush_tensor *bmm(const rush_call *c) { return product_of_ranks(c->in[0], 3, c->in[1], 3); }
RUSH_OP(bmm, "bmm(Tensor input, Tensor mat2)", .node = "BmmBackward0", .compose = bmm, .takes_complex = true,
        .autocast = rush_autocast_to_half, .on_sparse = rush_sparse_bmm_rule);

// Whether addmm's call is a product plus a bias, which one primitive does with no temporary.
static bool is_affine(const rush_call *c) {
    const rush_tensor *start = c->in[0], *a = c->in[1], *b = c->in[2];
    return !c->in[3] && !c->in[4] && a->ndim == 2 && b->ndim == 2 && a->shape[1] == b->shape[0] && start->ndim == 1 &&
           start->numel == b->shape[1];
}

// beta input + alpha (a b), laid out like the product. With beta = 0 the input is not read, so its NaNs don't spread.
static rush_tensor *add_product(const rush_call *c, int rank) {
    rush_tensor *start = c->in[0], *a = c->in[1], *b = c->in[2], *beta = c->in[3], *alpha = c->in[4];
    if (!rush_require_same_dtype(a, b) || !rush_require_same_dtype(a, start)) return NULL;
    if (rank == 2 && is_affine(c)) return rush_prim_addmm(a, rush_t(b), start);
    rush_tensor *product = product_of_ranks(rush_widen(a), rank, rush_widen(b), rank);
    if (!(start = rush_expand_as(start, product))) return NULL;
    const rush_dtype factor_dtype = rush_dtypes[a->dtype].compute;
    if (alpha) product = rush_mul(product, rush_cast(alpha, factor_dtype));
    if (beta && rush_item(rush_is_complex(beta->dtype) ? rush_abs(beta) : beta) == 0)
        start = rush_zero_unless(rush_boolean(false), start);
    return rush_cast(rush_add_with(product, start, beta ? rush_cast(beta, factor_dtype) : NULL), a->dtype);
}

// Rows of the result, which are those of the input and of the first matrix.
static bool addmm_cut(const rush_call *c, rush_cut *cut) {
    return !is_affine(c) && rush_cut_across(c, cut, RUSH_IN(0) | RUSH_IN(1), 2) &&
           make_worthwhile(cut, rush_smaller(c->in[2]->shape[0], c->in[2]->shape[1]), 1);
}

static rush_tensor *addmm(const rush_call *c) { return add_product(c, 2); }
RUSH_OP(addmm, "addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar? beta=None, Scalar? alpha=None) [inplace]",
        .node = "AddmmBackward0", .compose = addmm, .cut = addmm_cut, .takes_complex = true,
        .autocast = rush_autocast_to_half, .on_sparse = rush_sparse_addmm_rule);

static rush_tensor *baddbmm(const rush_call *c) { return add_product(c, 3); }
RUSH_OP(baddbmm,
        "baddbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar? beta=None, Scalar? alpha=None) [inplace]",
        .node = "BaddbmmBackward0", .compose = baddbmm, .takes_complex = true, .autocast = rush_autocast_to_half);

static rush_tensor *outer(const rush_call *c) {
    return rush_require_dims("the first operand", c->in[0], 1) && rush_require_dims("the second operand", c->in[1], 1)
               ? rush_mul(rush_unsqueeze(c->in[0], 1), c->in[1])
               : NULL;
}
RUSH_OP(outer, "outer(Tensor input, Tensor vec2) [alias=ger]", .compose = outer, .takes_complex = true);
