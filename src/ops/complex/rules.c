// The rules by which ops that were written for real tensors take complex ones. Each is a composition of real ops and
// those of pointwise.c.
#include "ops/complex/rules.h"

#include "autograd/autograd.h"

static const rush_stand_in *stand_in_of(const rush_call *c) { return (const rush_stand_in *)c->op; }

bool rush_cut_like_original(const rush_call *c, rush_cut *cut) {
    const rush_op *op = stand_in_of(c)->original;
    return op->kind == RUSH_POINTWISE ? rush_cut_pointwise(c, cut) : op->cut(c, cut);
}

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
    return rush_invoke(&(rush_call){.op = op, .in = in, .n_in = c->n_in, .attrs = attrs});
}

// ---- Arithmetic

rush_tensor *rush_plus_rule(const rush_call *c) { return rush_from_pairs(rush_prim_add(pairs(c, 0), pairs(c, 1))); }
rush_tensor *rush_minus_rule(const rush_call *c) { return rush_from_pairs(rush_prim_sub(pairs(c, 0), pairs(c, 1))); }
rush_tensor *rush_negated_rule(const rush_call *c) { return rush_from_pairs(rush_neg(rush_view_as_real(c->in[0]))); }

static rush_tensor *scaled_other(const rush_call *c) {
    if (!c->in[2]) return c->in[1];
    return RUSH_REQUIRE(rush_is_complex(rush_result_type(c->in, 2)), "alpha can be complex only for complex tensors")
               ? rush_mul(promoted(c, 1), c->in[2])
               : NULL;
}
rush_tensor *rush_add_rule(const rush_call *c) { return rush_prim_add(promoted(c, 0), scaled_other(c)); }
rush_tensor *rush_sub_rule(const rush_call *c) { return rush_prim_sub(promoted(c, 0), scaled_other(c)); }
rush_tensor *rush_plus_scaled_rule(const rush_call *c) { return rush_prim_add(c->in[0], rush_mul(c->in[1], c->in[2])); }

rush_tensor *rush_blend_rule(const rush_call *c) {
    return rush_prim_add(c->in[0], rush_mul(rush_prim_sub(c->in[1], c->in[0]), c->in[2]));
}

// A real number scales both parts. A real tensor does better as a complex one than broadcast along the pairs.
static bool is_real_scalar(const rush_tensor *t) { return t->ndim == 0 && !rush_is_complex(t->dtype); }
static rush_tensor *scale_parts(const rush_call *c, rush_tensor *(*op)(rush_tensor *, rush_tensor *), int by) {
    return rush_from_pairs(op(pairs(c, 1 - by), c->in[by]));
}

rush_tensor *rush_product_rule(const rush_call *c) {
    if (is_real_scalar(c->in[0]) || is_real_scalar(c->in[1])) return scale_parts(c, rush_mul, is_real_scalar(c->in[1]));
    int first = c->in[0]->ndim == 0;
    return rush_complex_mul(promoted(c, first), promoted(c, 1 - first), false);
}

rush_tensor *rush_quotient_rule(const rush_call *c) {
    return is_real_scalar(c->in[1]) ? scale_parts(c, rush_true_divide, 1)
                                    : rush_complex_div(promoted(c, 0), promoted(c, 1));
}

rush_tensor *rush_reciprocal_rule(const rush_call *c) { return rush_true_divide(rush_integer(1), c->in[0]); }
rush_tensor *rush_squared_rule(const rush_call *c) { return rush_mul(c->in[0], c->in[0]); }
rush_tensor *rush_magnitude_rule(const rush_call *c) { return rush_complex_abs(c->in[0]); }

rush_tensor *rush_direction_rule(const rush_call *c) {
    rush_tensor *size = rush_abs(c->in[0]), *nonzero = rush_ne(size, rush_integer(0));
    rush_tensor *divisor = rush_prim_where(size, rush_integer(1), nonzero);
    return rush_complex(rush_zero_unless(nonzero, rush_true_divide(rush_real(c->in[0]), divisor)),
                        rush_zero_unless(nonzero, rush_true_divide(rush_imag(c->in[0]), divisor)));
}

rush_tensor *rush_power_rule(const rush_call *c) {
    rush_tensor *z = promoted(c, 0), *exponent = c->in[1];
    double p = exponent->is_number && is_real_scalar(exponent) ? rush_first_double(exponent) : NAN;
    if (p == 1) return rush_clone(z);
    if (p == 2 || p == 3) return rush_mul(p == 2 ? z : rush_prim_square(z), z);
    if (p == -1 || p == -2) return rush_reciprocal(p == -1 ? z : rush_prim_square(z));
    if (p == 0.5 || p == -0.5) return p > 0 ? rush_sqrt(z) : rush_rsqrt(z);
    return rush_complex_pow(z, promoted(c, 1));
}

// ---- Elementary functions

rush_tensor *rush_library_function_rule(const rush_call *c) {
    return rush_complex_function(c->in[0], stand_in_of(c)->function);
}

rush_tensor *rush_exponential_rule(const rush_call *c) {
    return rush_polar(rush_exp(rush_real(c->in[0])), rush_contiguous(rush_imag(c->in[0])));
}
rush_tensor *rush_power_of_two_rule(const rush_call *c) { return rush_exp(rush_scale(c->in[0], M_LN2)); }
rush_tensor *rush_binary_log_rule(const rush_call *c) { return rush_scale(rush_log(c->in[0]), M_LOG2E); }
rush_tensor *rush_decimal_log_rule(const rush_call *c) { return rush_scale(rush_log(c->in[0]), M_LOG10E); }
rush_tensor *rush_inverse_root_rule(const rush_call *c) { return rush_reciprocal(rush_sqrt(c->in[0])); }

rush_tensor *rush_logistic_rule(const rush_call *c) {
    return rush_scale(rush_prim_add(rush_tanh(rush_scale(c->in[0], 0.5)), rush_integer(1)), 0.5);
}

// exp(x) cos(y) - 1 = expm1(x) cos(y) - 2 sin²(y / 2), which does not cancel near 0.
rush_tensor *rush_exponential_minus_one_rule(const rush_call *c) {
    rush_tensor *x = rush_real(c->in[0]), *y = rush_imag(c->in[0]);
    rush_tensor *versine = rush_scale(rush_prim_square(rush_sin(rush_scale(y, 0.5))), 2);
    return rush_complex(rush_prim_sub(rush_mul(rush_expm1(x), rush_cos(y)), versine),
                        rush_mul(rush_exp(x), rush_sin(y)));
}

rush_tensor *rush_gated_rule(const rush_call *c) { return rush_mul(c->in[0], rush_sigmoid(c->in[0])); }

// The term with the greater real part is taken out, so nothing overflows, and the result's angle is near its own.
rush_tensor *rush_log_of_sum_rule(const rush_call *c) {
    rush_tensor *a = promoted(c, 0), *b = promoted(c, 1), *first_leads = rush_gt(rush_real(a), rush_real(b));
    rush_tensor *greater = rush_prim_where(a, b, first_leads), *lesser = rush_prim_where(b, a, first_leads);
    rush_tensor *vanishes = rush_eq(rush_real(lesser), rush_number(-INFINITY));
    rush_tensor *gap = rush_prim_where(rush_number(-INFINITY), rush_prim_sub(lesser, greater), vanishes);
    return rush_prim_add(greater, rush_log1p(rush_exp(gap)));
}

// One step at a time, since each result's angle depends on which term led at every step before.
rush_tensor *rush_running_log_of_sum_rule(const rush_call *c) {
    rush_tensor *z = c->in[0];
    const int dim = rush_wrap_dim(((const logcumsumexp_attrs *)c->attrs)->dim, z->ndim);
    if (rush_pending() || z->numel <= 1) return rush_clone(z);
    const rush_list terms = rush_unbind_with(z, dim);
    rush_tensor **sums = rush_scratch(terms.count, sizeof *sums);
    for (int i = 0; sums && i < terms.count; i++)
        sums[i] = i ? rush_logaddexp(terms.items[i], sums[i - 1]) : terms.items[0];
    return rush_pending() ? NULL : rush_stack_with((rush_list){sums, terms.count}, dim);
}

// ---- Comparing and choosing

rush_tensor *rush_equal_parts_rule(const rush_call *c) {
    rush_tensor *same = rush_eq(pairs(c, 0), pairs(c, 1));
    return rush_bitwise_and(rush_select(same, -1, 0), rush_select(same, -1, 1));
}
rush_tensor *rush_unequal_parts_rule(const rush_call *c) { return rush_logical_not(rush_equal_parts_rule(c)); }

rush_tensor *rush_either_part_rule(const rush_call *c) {
    rush_tensor *parts = rush_view_as_real(c->in[0]);
    return rush_any_with(call_real(c, stand_in_of(c)->original, &parts), RUSH_INTS(-1), false);
}
rush_tensor *rush_finite_parts_rule(const rush_call *c) {
    return rush_all_with(rush_isfinite(rush_view_as_real(c->in[0])), RUSH_INTS(-1), false);
}

rush_tensor *rush_choose_rule(const rush_call *c) {
    return rush_from_pairs(rush_prim_where(pairs(c, 0), pairs(c, 1), rush_unsqueeze(c->in[2], -1)));
}

rush_tensor *rush_nonzero_rule(const rush_call *c) { return rush_nonzero(rush_cast(c->in[0], RUSH_BOOL)); }

// ---- Ops that treat the parts as so many real numbers

static rush_tensor **with_pairs(const rush_call *c) {
    rush_tensor **in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0});
    for (int i = 0; in && i < c->n_in; i++) {
        if (in[i] && in[i]->dtype == c->in[0]->dtype) in[i] = rush_view_as_real(in[i]);
    }
    return in;
}

rush_tensor *rush_on_pairs_rule(const rush_call *c) {
    return rush_from_pairs(call_real(c, stand_in_of(c)->original, with_pairs(c)));
}

rush_tensor *rush_update_pairs_rule(const rush_call *c) {
    return call_real(c, stand_in_of(c)->original, with_pairs(c)) ? c->in[0] : NULL;
}

static rush_tensor *blank_pairs(const rush_call *c) { return rush_view_as_real(rush_empty_like(c->in[0])); }

rush_tensor *rush_uniform_rule(const rush_call *c) {
    return rush_from_pairs(call_real(c, &rush_op_uniform, (rush_tensor *[]){blank_pairs(c)}));
}

// The parts share the variance.
rush_tensor *rush_gaussian_rule(const rush_call *c) {
    const gaussian_attrs *a = c->attrs;
    return rush_from_pairs(rush_gaussian_with(blank_pairs(c), a->mean, a->std * M_SQRT1_2, a->generator));
}

// For a sequence of real numbers that is asked for as complex ones.
rush_tensor *rush_real_then_cast_rule(const rush_call *c) {
    return rush_to(call_real(c, stand_in_of(c)->original, c->in), rush_asked_dtype(c));
}

// ---- Linear ops

// Their coefficients are real, so each part goes through by itself.
rush_tensor *rush_linear_rule(const rush_call *c) {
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

rush_tensor *rush_matrix_product_rule(const rush_call *c) {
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

rush_tensor *rush_affine_rule(const rush_call *c) {
    rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(x));
    shape.items[x->ndim - 1] = weight->shape[0];
    rush_tensor *rows = rush_reshape(x, RUSH_INTS(rush_product(x->shape, x->ndim - 1), weight->shape[1]));
    rush_tensor *y = rush_reshape(rush_prim_mm(rows, rush_matrix_transpose(weight)), rush_ints_of(&shape));
    return bias && rush_require_same_dtype(x, bias) ? rush_prim_add(y, bias) : rush_prim_alias(y);
}

// ---- Reductions

// sum and mean, whose attributes are alike, leave the pairs' own dimension alone.
rush_tensor *rush_total_rule(const rush_call *c) {
    sum_attrs a;
    memcpy(&a, c->attrs, sizeof a);
    rush_tensor *t = c->in[0];
    rush_dims dims = {0};
    uint64_t set;
    if (!t->ndim || (a.dtype && a.dtype != t->dtype)) return rush_linear_rule(c);
    if (!rush_dim_set(a.dim, t->ndim, &set)) return NULL;
    for (int d = 0; d < t->ndim; d++) {
        if (set >> d & 1) rush_push_dim(&dims, d);
    }
    a.dim = rush_ints_of(&dims);
    a.dtype = RUSH_AUTO;
    const rush_op *op = stand_in_of(c)->original;
    rush_tensor *pairs = rush_view_as_real(t);
    return rush_from_pairs(rush_invoke(&(rush_call){.op = op, .in = &pairs, .n_in = 1, .attrs = &a}));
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
rush_tensor *rush_running_product_rule(const rush_call *c) {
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
rush_tensor *rush_prod_rule(const rush_call *c) {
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
rush_tensor *rush_variance_rule(const rush_call *c) {
    return rush_prim_add(of_part(c, rush_real), of_part(c, rush_imag));
}
rush_tensor *rush_deviation_rule(const rush_call *c) {
    return rush_abs(rush_complex(of_part(c, rush_real), of_part(c, rush_imag)));
}

rush_tensor *rush_of_magnitudes_rule(const rush_call *c) {
    rush_dtype asked = rush_asked_dtype(c);
    if (!RUSH_REQUIRE(!asked || rush_is_complex(asked) == rush_is_complex(c->in[0]->dtype),
                      "dtype must be complex for a complex input, and real for a real one"))
        return NULL;
    return call_real(c, stand_in_of(c)->original, (rush_tensor *[]){rush_abs(rush_to(c->in[0], asked))});
}
