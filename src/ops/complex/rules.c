// What the ops that were written for real tensors do with complex ones. An op
//
//   runs as it is      if it is a view, is marked .takes_complex, or is listed below as blind to its elements' type
//   runs a rule        from the table below, which is a composition of real ops and those of complex_pointwise.c
//
// and otherwise refuses them, so that an op which knows nothing of complex numbers can't give a wrong one.
#include "ops/complex/complex.h"

#include "autograd/autograd.h"

// An op that runs in another's place, on the same arguments.
typedef struct {
    rush_op op;
    const rush_op *original;
    rush_complex_function_id function;
} stand_in;

static const stand_in *stand_in_of(const rush_call *c) { return (const stand_in *)c->op; }

// The first two inputs, as tensors of their common dtype.
static rush_tensor *promoted(const rush_call *c, int i) { return rush_to(c->in[i], rush_result_type(c->in, 2)); }
static rush_tensor *pairs(const rush_call *c, int i) { return rush_view_as_real(promoted(c, i)); }

// The original op on real inputs, asking for the real counterpart of any dtype that was asked for.
static rush_tensor *call_real(const rush_call *c, const rush_op *op, rush_tensor **in) {
    _Alignas(8) char attrs[RUSH_MAX_ATTRS_SIZE];
    const rush_schema *s = op->schema;
    for (int i = 0; i < c->n_in && !rush_pending(); i++)
        (void)RUSH_REQUIRE(!rush_is_complex(rush_dtype_of(in[i])), "tensor argument %d can't be complex", i + 1);
    if (s->attrs_size) memcpy(attrs, c->attrs, s->attrs_size);
    if (s->dtype_end) ((rush_dtype *)(attrs + s->dtype_end))[-1] = rush_real_dtype(rush_asked_dtype(c));
    return rush_invoke(&(rush_call){op, in, c->n_in, attrs});
}

// ---- Arithmetic

static rush_tensor *plus(const rush_call *c) { return rush_from_pairs(rush_prim_add(pairs(c, 0), pairs(c, 1))); }
static rush_tensor *minus(const rush_call *c) { return rush_from_pairs(rush_prim_sub(pairs(c, 0), pairs(c, 1))); }
static rush_tensor *negated(const rush_call *c) { return rush_from_pairs(rush_neg(rush_view_as_real(c->in[0]))); }

static rush_tensor *scaled_other(const rush_call *c) {
    if (!c->in[2]) return c->in[1];
    return RUSH_REQUIRE(rush_is_complex(rush_result_type(c->in, 2)), "alpha can be complex only for complex tensors")
               ? rush_mul(promoted(c, 1), c->in[2])
               : NULL;
}
static rush_tensor *add(const rush_call *c) { return rush_prim_add(promoted(c, 0), scaled_other(c)); }
static rush_tensor *sub(const rush_call *c) { return rush_prim_sub(promoted(c, 0), scaled_other(c)); }
static rush_tensor *plus_scaled(const rush_call *c) { return rush_prim_add(c->in[0], rush_mul(c->in[1], c->in[2])); }

static rush_tensor *blend(const rush_call *c) {
    return rush_prim_add(c->in[0], rush_mul(rush_prim_sub(c->in[1], c->in[0]), c->in[2]));
}

// A real number scales both parts. A real tensor does better as a complex one than broadcast along the pairs.
static bool is_real_scalar(const rush_tensor *t) { return t->ndim == 0 && !rush_is_complex(t->dtype); }
static rush_tensor *scale_parts(const rush_call *c, rush_tensor *(*op)(rush_tensor *, rush_tensor *), int by) {
    return rush_from_pairs(op(pairs(c, 1 - by), c->in[by]));
}

static rush_tensor *product(const rush_call *c) {
    if (is_real_scalar(c->in[0]) || is_real_scalar(c->in[1])) return scale_parts(c, rush_mul, is_real_scalar(c->in[1]));
    int first = c->in[0]->ndim == 0;
    return rush_complex_mul(promoted(c, first), promoted(c, 1 - first), false);
}

static rush_tensor *quotient(const rush_call *c) {
    return is_real_scalar(c->in[1]) ? scale_parts(c, rush_true_divide, 1)
                                    : rush_complex_div(promoted(c, 0), promoted(c, 1));
}

static rush_tensor *reciprocal(const rush_call *c) { return rush_true_divide(rush_integer(1), c->in[0]); }
static rush_tensor *squared(const rush_call *c) { return rush_mul(c->in[0], c->in[0]); }
static rush_tensor *magnitude(const rush_call *c) { return rush_complex_abs(c->in[0]); }

static rush_tensor *direction(const rush_call *c) {
    rush_tensor *size = rush_abs(c->in[0]), *nonzero = rush_ne(size, rush_integer(0));
    rush_tensor *divisor = rush_prim_where(size, rush_integer(1), nonzero);
    return rush_complex(rush_zero_unless(nonzero, rush_true_divide(rush_real(c->in[0]), divisor)),
                        rush_zero_unless(nonzero, rush_true_divide(rush_imag(c->in[0]), divisor)));
}

static rush_tensor *power(const rush_call *c) {
    rush_tensor *z = promoted(c, 0), *exponent = c->in[1];
    double p = exponent->is_number && is_real_scalar(exponent) ? rush_first_double(exponent) : NAN;
    if (p == 1) return rush_clone(z);
    if (p == 2 || p == 3) return rush_mul(p == 2 ? z : rush_prim_square(z), z);
    if (p == -1 || p == -2) return rush_reciprocal(p == -1 ? z : rush_prim_square(z));
    if (p == 0.5 || p == -0.5) return p > 0 ? rush_sqrt(z) : rush_rsqrt(z);
    return rush_complex_pow(z, promoted(c, 1));
}

// ---- Elementary functions

static rush_tensor *library_function(const rush_call *c) {
    return rush_complex_function(c->in[0], stand_in_of(c)->function);
}

static rush_tensor *exponential(const rush_call *c) {
    return rush_polar(rush_exp(rush_real(c->in[0])), rush_contiguous(rush_imag(c->in[0])));
}
static rush_tensor *power_of_two(const rush_call *c) { return rush_exp(rush_scale(c->in[0], M_LN2)); }
static rush_tensor *binary_log(const rush_call *c) { return rush_scale(rush_log(c->in[0]), M_LOG2E); }
static rush_tensor *decimal_log(const rush_call *c) { return rush_scale(rush_log(c->in[0]), M_LOG10E); }
static rush_tensor *inverse_root(const rush_call *c) { return rush_reciprocal(rush_sqrt(c->in[0])); }

static rush_tensor *logistic(const rush_call *c) {
    return rush_scale(rush_prim_add(rush_tanh(rush_scale(c->in[0], 0.5)), rush_integer(1)), 0.5);
}

// exp(x) cos(y) - 1 = expm1(x) cos(y) - 2 sin²(y / 2), which does not cancel near 0.
static rush_tensor *exponential_minus_one(const rush_call *c) {
    rush_tensor *x = rush_real(c->in[0]), *y = rush_imag(c->in[0]);
    rush_tensor *versine = rush_scale(rush_prim_square(rush_sin(rush_scale(y, 0.5))), 2);
    return rush_complex(rush_prim_sub(rush_mul(rush_expm1(x), rush_cos(y)), versine),
                        rush_mul(rush_exp(x), rush_sin(y)));
}

// ---- Comparing and choosing

static rush_tensor *equal_parts(const rush_call *c) {
    rush_tensor *same = rush_eq(pairs(c, 0), pairs(c, 1));
    return rush_bitwise_and(rush_select(same, -1, 0), rush_select(same, -1, 1));
}
static rush_tensor *unequal_parts(const rush_call *c) { return rush_logical_not(equal_parts(c)); }

static rush_tensor *either_part(const rush_call *c) {
    rush_tensor *parts = rush_view_as_real(c->in[0]);
    return rush_any_with(call_real(c, stand_in_of(c)->original, &parts), RUSH_INTS(-1), false);
}
static rush_tensor *finite_parts(const rush_call *c) {
    return rush_all_with(rush_isfinite(rush_view_as_real(c->in[0])), RUSH_INTS(-1), false);
}

static rush_tensor *choose(const rush_call *c) {
    return rush_from_pairs(rush_prim_where(pairs(c, 0), pairs(c, 1), rush_unsqueeze(c->in[2], -1)));
}

static rush_tensor *nonzero(const rush_call *c) { return rush_nonzero(rush_cast(c->in[0], RUSH_BOOL)); }

// ---- Ops that treat the parts as so many real numbers

static rush_tensor **with_pairs(const rush_call *c) {
    rush_tensor **in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0});
    for (int i = 0; in && i < c->n_in; i++) {
        if (in[i] && in[i]->dtype == c->in[0]->dtype) in[i] = rush_view_as_real(in[i]);
    }
    return in;
}

static rush_tensor *on_pairs(const rush_call *c) {
    return rush_from_pairs(call_real(c, stand_in_of(c)->original, with_pairs(c)));
}

static rush_tensor *update_pairs(const rush_call *c) {
    return call_real(c, stand_in_of(c)->original, with_pairs(c)) ? c->in[0] : NULL;
}

static rush_tensor *blank_pairs(const rush_call *c) { return rush_view_as_real(rush_empty_like(c->in[0])); }

static rush_tensor *uniform(const rush_call *c) {
    return rush_from_pairs(call_real(c, &rush_op_uniform, (rush_tensor *[]){blank_pairs(c)}));
}

// The parts share the variance.
static rush_tensor *gaussian(const rush_call *c) {
    const gaussian_attrs *a = c->attrs;
    return rush_from_pairs(rush_gaussian_with(blank_pairs(c), a->mean, a->std * M_SQRT1_2, a->generator));
}

// For a sequence of real numbers that is asked for as complex ones.
static rush_tensor *real_then_cast(const rush_call *c) {
    return rush_to(call_real(c, stand_in_of(c)->original, c->in), rush_asked_dtype(c));
}

// ---- Linear ops

// Their coefficients are real, so each part goes through by itself.
static rush_tensor *linear(const rush_call *c) {
    const rush_op *op = stand_in_of(c)->original;
    rush_dtype asked = rush_asked_dtype(c);
    rush_tensor **in = rush_scratch(c->n_in, sizeof *in), *results[2] = {NULL};
    for (int part = 0; in && part < 2; part++) {
        for (int i = 0; i < c->n_in; i++) {
            rush_tensor *t = in[i] = c->in[i];
            if (t && op->linear & rush_input_bit(i))
                in[i] = !part ? rush_real(t) : rush_is_complex(t->dtype) ? rush_imag(t) : rush_zeros_like(t);
        }
        results[part] = call_real(c, op, in);
        if (asked && !rush_is_complex(asked)) return results[0];
    }
    return rush_complex(results[0], results[1]);
}

// ---- Matrix products, each as a single real one. The smaller operand is the one that is written out twice.

static rush_tensor *as_real_rows(rush_tensor *t) { return rush_flatten_with(rush_view_as_real(t), -2, -1); }
static rush_tensor *as_complex_rows(rush_tensor *t) {
    return rush_from_pairs(rush_unflatten(t, -1, RUSH_INTS(rush_size(t, -1) / 2, 2)));
}

static rush_tensor *matrix_product(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1];
    if (!rush_require_same_dtype(a, b)) return NULL;
    int64_t m = rush_size(a, -2);
    if (b->numel <= 2 * a->numel) {
        rush_tensor *rows = rush_flatten_with(rush_stack_with(RUSH_LIST(b, rush_complex_mul_i(b)), -2), -3, -2);
        return as_complex_rows(rush_matmul(as_real_rows(a), as_real_rows(rows)));
    }
    rush_tensor *parts = rush_cat_with(RUSH_LIST(rush_real(a), rush_imag(a)), -2);
    rush_list halves =
        rush_split_with_sizes_with(as_complex_rows(rush_matmul(parts, as_real_rows(b))), RUSH_INTS(m, m), -2);
    return rush_prim_add(rush_at(halves, 0), rush_complex_mul_i(rush_at(halves, 1)));
}

static rush_tensor *affine(const rush_call *c) {
    rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(x));
    shape.items[x->ndim - 1] = weight->shape[0];
    rush_tensor *rows = rush_reshape(x, RUSH_INTS(rush_product(x->shape, x->ndim - 1), weight->shape[1]));
    rush_tensor *y = rush_reshape(rush_prim_mm(rows, rush_matrix_transpose(weight)), rush_ints_of(&shape));
    return bias && rush_require_same_dtype(x, bias) ? rush_prim_add(y, bias) : rush_prim_alias(y);
}

// ---- Reductions

// One pair is too narrow for a vector, so a long row of them is first reduced in equal stretches, to one stretch.
static rush_tensor *fold_rows(const rush_op *op, rush_tensor *pairs) {
    int64_t length = pairs ? pairs->shape[pairs->ndim - 2] : 0;
    for (int64_t width = 64; length >= 256 && width >= 4; width--) {
        if (length % width) continue;
        rush_tensor *stretches = rush_unflatten(pairs, -2, RUSH_INTS(length / width, width));
        return rush_invoke(&(rush_call){op, &stretches, 1, &(sum_attrs){.dim = RUSH_INTS(-3), .dtype = RUSH_AUTO}});
    }
    return pairs;
}

// sum and mean, whose attributes are alike, leave the pairs' own dimension alone.
static rush_tensor *total(const rush_call *c) {
    sum_attrs a;
    memcpy(&a, c->attrs, sizeof a);
    rush_tensor *t = c->in[0];
    rush_dims dims = {0};
    uint64_t set;
    if (!t->ndim || (a.dtype && a.dtype != t->dtype)) return linear(c);
    if (!rush_dim_set(a.dim, t->ndim, &set)) return NULL;
    for (int d = 0; d < t->ndim; d++) {
        if (set >> d & 1) rush_push_dim(&dims, d);
    }
    a.dim = rush_ints_of(&dims), a.dtype = RUSH_AUTO;
    const rush_op *op = stand_in_of(c)->original;
    rush_tensor *pairs = rush_view_as_real(t);
    if (set >> (t->ndim - 1) & 1) pairs = fold_rows(op, pairs);
    return rush_from_pairs(rush_invoke(&(rush_call){op, &pairs, 1, &a}));
}

// Each pass doubles the number of factors in every partial product.
static rush_tensor *running_products(rush_tensor *t, int64_t dim) {
    if (rush_wrap_dim(dim, t->ndim) < 0 || !t->ndim || rush_size(t, dim) < 2) return rush_clone(t);
    for (int64_t reach = 1, size = rush_size(t, dim); reach < size; reach *= 2) {
        rush_tensor *later = rush_mul(rush_slice(t, dim, reach, size), rush_slice(t, dim, 0, size - reach));
        t = rush_cat_with(RUSH_LIST(rush_slice(t, dim, 0, reach), later), dim);
    }
    return t;
}
static rush_tensor *running_product(const rush_call *c) {
    return running_products(c->in[0], ((const prim_cumprod_attrs *)c->attrs)->dim);
}

// Halves are multiplied until one element is left.
static rush_tensor *product_along(rush_tensor *t, int dim) {
    if (!rush_size(t, dim)) return rush_prim_add(rush_sum_along(t, dim, true), rush_integer(1));
    for (int64_t size; (size = rush_size(t, dim)) > 1;) {
        rush_tensor *half = rush_mul(rush_slice(t, dim, 0, size / 2), rush_slice(t, dim, size / 2, size / 2 * 2));
        t = size % 2 ? rush_cat_with(RUSH_LIST(half, rush_slice(t, dim, size - 1, size)), dim) : half;
    }
    return t;
}
static rush_tensor *prod(const rush_call *c) {
    const prod_attrs *a = c->attrs;
    rush_tensor *t = rush_to(c->in[0], a->dtype);
    uint64_t set;
    if (!rush_dim_set(a->dim, c->in[0]->ndim, &set)) return NULL;
    for (int d = 0; d < c->in[0]->ndim; d++) t = set >> d & 1 ? product_along(t, d) : t;
    return rush_sum_with(t, a->dim, a->keepdim, RUSH_AUTO);
}

static rush_tensor *of_part(const rush_call *c, rush_tensor *(*part)(rush_tensor *)) {
    return call_real(c, stand_in_of(c)->original, (rush_tensor *[]){part(c->in[0])});
}
static rush_tensor *variance(const rush_call *c) { return rush_prim_add(of_part(c, rush_real), of_part(c, rush_imag)); }
static rush_tensor *deviation(const rush_call *c) {
    return rush_abs(rush_complex(of_part(c, rush_real), of_part(c, rush_imag)));
}

static rush_tensor *of_magnitudes(const rush_call *c) {
    rush_dtype asked = rush_asked_dtype(c);
    if (!RUSH_REQUIRE(!asked || rush_is_complex(asked) == rush_is_complex(c->in[0]->dtype),
                      "dtype must be complex for a complex input, and real for a real one"))
        return NULL;
    return call_real(c, stand_in_of(c)->original, (rush_tensor *[]){rush_abs(rush_to(c->in[0], asked))});
}

// ---- The tables

// For the rules that have temporaries. Their originals are pointwise, or have a .cut of their own.
static bool cut_like_original(const rush_call *c, rush_cut *cut) {
    const rush_op *op = stand_in_of(c)->original;
    return op->kind == RUSH_POINTWISE ? rush_cut_pointwise(c, cut) : op->cut(c, cut);
}

#define RULE(name, rule, grad_fn) {{.schema = &rush_schema_##name, .node = grad_fn, .compose = rule}, &rush_op_##name}
#define IN_PIECES(name, rule, grad_fn) \
    {{.schema = &rush_schema_##name, .node = grad_fn, .compose = rule, .cut = cut_like_original}, &rush_op_##name}
#define LIBRARY(name, id, grad_fn) \
    {{.schema = &rush_schema_##name, .node = grad_fn, .compose = library_function}, &rush_op_##name, RUSH_COMPLEX_##id}

static const stand_in rules[] = {
    RULE(prim_add, plus, "AddBackward0"),
    RULE(prim_sub, minus, "SubBackward0"),
    RULE(mul, product, "MulBackward0"),
    RULE(add, add, NULL),
    RULE(sub, sub, NULL),
    RULE(true_divide, quotient, "DivBackward0"),
    RULE(neg, negated, "NegBackward0"),
    RULE(abs, magnitude, NULL),
    RULE(sign, direction, "SgnBackward0"),
    IN_PIECES(prim_add_scaled, plus_scaled, NULL),
    IN_PIECES(prim_lerp, blend, "LerpBackward0"),
    RULE(reciprocal, reciprocal, "ReciprocalBackward0"),
    RULE(prim_square, squared, "PowBackward0"),
    IN_PIECES(pow, power, "PowBackward0"),
    IN_PIECES(prim_pow, power, "PowBackward0"),
    IN_PIECES(exp, exponential, "ExpBackward0"),
    IN_PIECES(exp2, power_of_two, "Exp2Backward0"),
    IN_PIECES(expm1, exponential_minus_one, "Expm1Backward0"),
    IN_PIECES(log2, binary_log, "Log2Backward0"),
    IN_PIECES(log10, decimal_log, "Log10Backward0"),
    IN_PIECES(rsqrt, inverse_root, "RsqrtBackward0"),
    IN_PIECES(sigmoid, logistic, "SigmoidBackward0"),
    LIBRARY(sqrt, SQRT, "SqrtBackward0"),
    LIBRARY(log, LOG, "LogBackward0"),
    LIBRARY(log1p, LOG1P, "Log1PBackward0"),
    LIBRARY(sin, SIN, "SinBackward0"),
    LIBRARY(cos, COS, "CosBackward0"),
    LIBRARY(tan, TAN, "TanBackward0"),
    LIBRARY(asin, ASIN, "AsinBackward0"),
    LIBRARY(acos, ACOS, "AcosBackward0"),
    LIBRARY(atan, ATAN, "AtanBackward0"),
    LIBRARY(sinh, SINH, "SinhBackward0"),
    LIBRARY(cosh, COSH, "CoshBackward0"),
    LIBRARY(tanh, TANH, "TanhBackward0"),
    LIBRARY(asinh, ASINH, "AsinhBackward0"),
    LIBRARY(acosh, ACOSH, "AcoshBackward0"),
    LIBRARY(atanh, ATANH, "AtanhBackward0"),
    RULE(eq, equal_parts, NULL),
    RULE(ne, unequal_parts, NULL),
    RULE(isinf, either_part, NULL),
    RULE(isfinite, finite_parts, NULL),
    RULE(prim_where, choose, "WhereBackward0"),
    RULE(nonzero, nonzero, NULL),
    RULE(nan_to_num, on_pairs, "NanToNumBackward0"),
    RULE(prim_mm, matrix_product, "MmBackward0"),
    RULE(prim_addmm, affine, "AddmmBackward0"),
    RULE(sum, total, "SumBackward0"),
    RULE(mean, total, "MeanBackward0"),
    RULE(prim_cumsum, linear, "CumsumBackward0"),
    RULE(prim_index_add, linear, "IndexPutBackward0"),
    RULE(prim_scatter_add, linear, "ScatterAddBackward0"),
    RULE(prod, prod, "ProdBackward0"),
    RULE(prim_cumprod, running_product, "CumprodBackward0"),
    RULE(var, variance, "VarBackward0"),
    RULE(var_unbiased, variance, "VarBackward0"),
    RULE(std, deviation, "StdBackward0"),
    RULE(std_unbiased, deviation, "StdBackward0"),
    IN_PIECES(norm, of_magnitudes, NULL),
    RULE(uniform, uniform, NULL),
    RULE(gaussian, gaussian, NULL),
    RULE(arange_between, real_then_cast, NULL),
    RULE(linspace, real_then_cast, NULL),
    RULE(logspace, real_then_cast, NULL),
    RULE(optimizer_step, update_pairs, NULL),
};

#define OP(name) &rush_op_##name

// These only move elements, or are compositions that mean the same for complex numbers.
// clang-format off
static const rush_op *const blind[] = {
    OP(prim_alias), OP(to_copy), OP(clone), OP(copy), OP(cat), OP(stack), OP(to), OP(type_as), OP(fill), OP(zero),
    OP(hstack), OP(vstack), OP(column_stack),
    // Shapes
    OP(contiguous), OP(reshape), OP(reshape_as), OP(view_as), OP(expand_as), OP(broadcast_to), OP(ravel), OP(flatten),
    OP(unflatten), OP(movedim), OP(narrow), OP(split), OP(split_sizes), OP(chunk), OP(broadcast_tensors), OP(meshgrid),
    OP(as_strided), OP(unfold), OP(flip), OP(roll), OP(repeat), OP(tile), OP(repeat_interleave), OP(tril), OP(triu),
    OP(diag_embed), OP(diag), OP(pad),
    OP(atleast_1d), OP(atleast_1d_each), OP(atleast_2d), OP(atleast_2d_each), OP(atleast_3d), OP(atleast_3d_each),
    OP(dstack), OP(block_diag), OP(cartesian_prod), OP(combinations), OP(tensor_split_by), OP(tensor_split),
    OP(tensor_split_at), OP(hsplit), OP(hsplit_at), OP(vsplit), OP(vsplit_at), OP(dsplit), OP(dsplit_at), OP(flipud),
    OP(fliplr), OP(rot90), OP(diagflat), OP(constant_pad_nd), OP(filled), OP(fill_diagonal), OP(pixel_shuffle),
    OP(pixel_unshuffle), OP(channel_shuffle),
    // Factories
    OP(empty), OP(full), OP(zeros), OP(ones), OP(empty_like), OP(full_like), OP(zeros_like), OP(ones_like),
    OP(new_empty), OP(new_full), OP(new_zeros), OP(new_ones), OP(arange), OP(eye), OP(rand), OP(rand_like), OP(randn),
    OP(randn_like),
    // Indexing
    OP(prim_index), OP(prim_index_put), OP(gather), OP(prim_scatter), OP(scatter), OP(scatter_value), OP(scatter_add),
    OP(index_select), OP(index_add), OP(index_copy), OP(index_fill), OP(index_put), OP(take), OP(embedding),
    OP(masked_select), OP(masked_fill), OP(where), OP(where_self), OP(nonzero_tuple), OP(select_scatter),
    OP(slice_scatter), OP(diagonal_scatter), OP(masked_scatter), OP(put),
    // Arithmetic and logic
    OP(div), OP(square), OP(addcmul), OP(addcdiv), OP(lerp), OP(sum_to_size), OP(cumsum), OP(cumprod), OP(diff),
    OP(trace), OP(norm_named), OP(normalize), OP(linear), OP(matmul), OP(dot), OP(mv), OP(mm), OP(bmm), OP(addmm),
    OP(baddbmm), OP(outer), OP(isnan), OP(isclose), OP(allclose), OP(equal), OP(all), OP(any), OP(count_nonzero),
    OP(logical_not), OP(logical_and), OP(logical_or), OP(logical_xor), OP(sinc), OP(softsign), OP(tanhshrink),
    OP(l1_loss),
};
// clang-format on

// ---- Routing

static bool runs_as_it_is(const rush_op *op) {
    if (op->kind == RUSH_VIEW || op->takes_complex) return true;
    for (int i = 0; i < RUSH_LENGTH(blind); i++) {
        if (blind[i] == op) return true;
    }
    return false;
}

static bool only_destination_is_complex(const rush_call *c) {
    bool real = !rush_is_complex(rush_asked_dtype(c));
    for (int i = 0; i < c->n_in; i++) real &= !c->in[i] || !rush_is_complex(c->in[i]->dtype);
    return real;
}

bool rush_route_complex(rush_call *c) {
    // A real result is computed apart, and then copied.
    for (bool real = only_destination_is_complex(c); real || runs_as_it_is(c->op);) {
        const rush_op *chosen = c->op->select ? c->op->select(c) : NULL;
        if (!chosen || rush_pending()) return !rush_pending();
        c->op = chosen, c->n_in = chosen->schema->inputs;
    }
    for (const stand_in *rule = rules; rule < rules + RUSH_LENGTH(rules); rule++) {
        if (rule->original == c->op) return c->op = &rule->op, true;
    }
    return rush_fail(RUSH_NOT_IMPLEMENTED, "complex tensors are not supported; use real, imag, abs or view_as_real");
}
