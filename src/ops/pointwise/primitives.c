// The pointwise primitives' descriptors: the formulas of kernels/pointwise/, with `val` as a tensor.
#include "kernels/pointwise/stamps.h"
#include "autograd/autograd.h"
#include "ops/sparse/rules.h"
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/drivers/small_integers.h"
#include "tensor/launch_list.h"

// ---- The rules that all of them share

static rush_dtype operand_dtype(const rush_call *c) {
    rush_promotion promotion = c->op->promotion;
    rush_dtype dtype = c->in[0]->dtype;
    bool alike = !c->in[0]->is_number;
    for (int i = 1; i < c->n_in; i++)
        alike &= c->in[i]->dtype == dtype || (c->in[i]->is_number && rush_is_float(dtype));
    if (!alike) dtype = rush_result_type(c->in, c->n_in - (promotion == RUSH_SELECT));
    return promotion == RUSH_TO_FLOAT ? rush_as_float(dtype) : dtype;
}

static bool accepts(rush_promotion promotion, rush_dtype dtype) {
    const char *name = rush_dtypes[dtype].name;
    switch (promotion) {
        case RUSH_NOT_BOOL:
            return RUSH_CHECK(dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED,
                              "bool tensors are not supported; use ~, ^ or a logical op, or convert them");
        case RUSH_FLOATS:
            return RUSH_CHECK(rush_is_float(dtype), RUSH_NOT_IMPLEMENTED, "the input must be floating point, not %s",
                              name);
        case RUSH_INTEGERS:
            return RUSH_CHECK(!rush_is_float(dtype), RUSH_NOT_IMPLEMENTED,
                              "the operands must be integers or bools, not %s", name);
        default: return true;
    }
}

static bool pointwise_shape(const rush_call *c) {
    rush_dtype dtype = operand_dtype(c);
    if (!accepts(c->op->promotion, dtype)) return false;
    if (c->op->promotion == RUSH_COMPARE) dtype = RUSH_BOOL;

    const rush_tensor *model = c->in[0];
    bool alike = model->contiguous;
    for (int i = 1; i < c->n_in && alike; i++) {
        const rush_tensor *t = c->in[i];
        if (model->ndim == 0) model = t;
        alike = t->contiguous && (t->ndim == 0 || rush_same_shape(t, model));
    }
    if (alike) return rush_give(c, rush_new(rush_shape_of(model), NULL, dtype));

    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS];
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    for (int i = 1; i < c->n_in; i++) {
        if (!rush_broadcast(&shape, rush_shape_of(c->in[i]))) return false;
    }
    rush_tensor *const *in = c->in;
    rush_tensor *const *by_say = c->op->promotion == RUSH_SELECT ? (rush_tensor *[]){in[2], in[0], in[1]} : in;
    rush_strides_like(strides, rush_ints_of(&shape), by_say, c->n_in);
    return rush_give(c, rush_new(rush_ints_of(&shape), strides, dtype));
}

static void pointwise_run(const rush_call *c) {
    const rush_op *op = c->op;
    rush_dtype dtype = op->promotion == RUSH_COMPARE ? operand_dtype(c) : c->out[0]->dtype;
    rush_dtype compute = rush_dtypes[dtype].compute;
    rush_tensor *in[RUSH_MAX_OPERANDS];
    for (int i = 0; i < c->n_in; i++) {
        // An operand counts as its value in the common dtype, except that arithmetic keeps a number's digits.
        rush_tensor *t = in[i] = c->in[i];
        bool exact = t->dtype == dtype || t->dtype == RUSH_BOOL || dtype == compute;
        bool keeps_digits = t->ndim == 0 && rush_is_half(dtype) && op->promotion != RUSH_COMPARE;
        if (!exact && !keeps_digits && !(in[i] = rush_packed(t, dtype))) return;
    }
    if (RUSH_UNLIKELY(rush_listing())) {
        rush_list_map(op, compute, c->out[0], in, c->n_in);
        return;
    }
    if (dtype <= RUSH_INT32 && in[0]->dtype == dtype && rush_map_narrow(op, c->out[0], in)) return;
    rush_map(op->loops[rush_isa_row][rush_element_column(compute)], compute, op->cost ? op->cost : 1, c->out[0], in,
             c->n_in);
}

static const rush_op passes_op, flat_op, fixed_op;
enum { passes_saves = 0, flat_saves = 0, fixed_saves = 0 };
enum { passes_is_fixed = 0, flat_is_fixed = 0, fixed_is_fixed = 1 };

static rush_tensor *pointwise_vjp(const rush_pullback *p, int input) {
    const rush_op *chain = p->op->chains[input];
    if (chain == &passes_op) return p->grad;
    if (chain == &flat_op) return rush_input_zeros(p, input);
    rush_tensor *in[RUSH_MAX_OPERANDS] = {p->grad};
    int count = 1;
    for (int i = 0; i < p->n_in; i++) {
        if (p->op->saves[input] & RUSH_IN(i)) in[count++] = p->in[i];
    }
    if (p->op->saves[input] & RUSH_OUT(0)) in[count++] = p->out[0];
    return rush_invoke(&(rush_call){.op = chain, .in = in, .n_in = count});
}

// The same chains, with a tangent for d.
static rush_tensor *pointwise_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *total = NULL;
    for (int i = 0; i < c->n_in; i++) {
        if (!tangents[i] || c->op->fixed & RUSH_IN(i)) continue;
        rush_tensor *d = rush_cast(tangents[i], c->out[0]->dtype);
        rush_edge edges[RUSH_MAX_OPERANDS] = {{0}};  // of no shape, so a flat derivative is one zero
        rush_tensor *term = d ? pointwise_vjp(&(rush_pullback){.op = c->op,
                                                               .attrs = NULL,
                                                               .in = c->in,
                                                               .out = c->out,
                                                               .grads = &d,
                                                               .grad = d,
                                                               .edges = edges,
                                                               .wanted = NULL,
                                                               .n_in = c->n_in,
                                                               .n_out = 1},
                                              i)
                              : NULL;
        total = total ? rush_prim_add(total, term) : term;
    }
    return total;
}

// The formula must not meet an integer, or a number that would bring in the default dtype.
static rush_tensor *const *as_gradient_dtype(const rush_call *c) {
    for (int i = 1; i < c->n_in; i++) c->in[i] = rush_cast(c->in[i], rush_dtype_of(c->in[0]));
    return c->in;
}

// ---- Checks on values

static bool check_divisor(const rush_call *c) {
    if (rush_is_float(c->out[0]->dtype) || c->out[0]->numel == 0) return true;
    rush_tensor *t = c->in[1];
    const rush_bounds all_but_zero = {.lowest = 1, .count = -1};
    int64_t zero;
    return RUSH_REQUIRE(
        rush_all_within(t->dtype == c->out[0]->dtype ? t : rush_packed(t, c->out[0]->dtype), all_but_zero, &zero),
        "ZeroDivisionError: integer division by zero");
}

static bool check_probabilities(const rush_call *c) {
    return rush_require_probabilities("the input", c->in[0]) && rush_require_probabilities("the target", c->in[1]);
}

// ---- The formulas' vocabulary, as ops

typedef rush_tensor *val, *mask;

#define v_const rush_number
#define v_add rush_prim_add
#define v_sub rush_prim_sub
#define v_mul rush_mul
#define v_div rush_true_divide
#define v_neg rush_neg
#define v_abs rush_abs
#define v_sign rush_sign
#define v_fma(a, b, c) rush_prim_add_scaled(c, a, b)
#define v_eq rush_eq
#define v_ne rush_ne
#define v_lt rush_lt
#define v_le rush_le
#define v_gt rush_gt
#define v_ge rush_ge
#define v_both rush_bitwise_and
#define v_either rush_bitwise_or
#define v_one_if(m) rush_cast(m, rush_default_dtype())
#define v_select(m, yes, no) rush_prim_where(yes, no, m)
#define v_at_least rush_clamp_min
#define v_at_most rush_clamp_max
#define v_maximum rush_maximum
#define v_minimum rush_minimum
#define v_round rush_prim_round
#define v_floor rush_floor
#define v_ceil rush_ceil
#define v_trunc rush_trunc
#define v_floor_divide rush_floor_divide
#define v_trunc_divide rush_prim_div_trunc
#define v_remainder rush_remainder
#define v_fmod rush_fmod
#define v_pow rush_prim_pow
#define v_and rush_bitwise_and
#define v_or rush_bitwise_or
#define v_xor rush_bitwise_xor
#define v_shift_left rush_bitwise_left_shift
#define v_shift_right rush_bitwise_right_shift
#define v_sqrt rush_sqrt
#define v_hypot rush_hypot
#define v_exp rush_exp
#define v_exp2 rush_exp2
#define v_expm1 rush_expm1
#define v_log rush_log
#define v_log2 rush_log2
#define v_log10 rush_log10
#define v_log1p rush_log1p
#define v_sin rush_sin
#define v_cos rush_cos
#define v_tan rush_tan
#define v_asin rush_asin
#define v_acos rush_acos
#define v_atan rush_atan
#define v_atan2 rush_atan2
#define v_sinh rush_sinh
#define v_cosh rush_cosh
#define v_tanh rush_tanh
#define v_tanh_derivative rush_tanh_derivative
#define v_tanh_second_derivative rush_tanh_second_derivative
#define v_asinh rush_asinh
#define v_acosh rush_acosh
#define v_atanh rush_atanh
#define v_erf rush_erf
#define v_erfc rush_erfc
#define v_erfinv rush_erfinv
#define v_lgamma rush_lgamma
#define v_digamma rush_digamma
#define v_polygamma rush_prim_polygamma
#define v_copysign rush_copysign
#define v_sigmoid rush_sigmoid
#define v_bell(x) rush_exp(rush_scale(rush_prim_square(x), -0.5))
#define v_normal_cdf(x) rush_scale(rush_erfc(rush_scale(x, -M_SQRT1_2)), 0.5)

// ---- The descriptors

#define LOOP(name, isa, type) rush_loop_##name##_##isa##_##type
#define DECLARE_LOOPS(isa, name) rush_loop LOOP(name, isa, f32), LOOP(name, isa, f64), LOOP(name, isa, i64);
#define FLOAT_LOOPS(isa, name) {LOOP(name, isa, f32), LOOP(name, isa, f64), NULL},
#define INTEGER_LOOPS(isa, name) {NULL, NULL, LOOP(name, isa, i64)},
#define ALL_LOOPS(isa, name) {LOOP(name, isa, f32), LOOP(name, isa, f64), LOOP(name, isa, i64)},

#define LOOP_TABLE(name, row)          \
    RUSH_EACH_ISA(DECLARE_LOOPS, name) \
    static rush_loop *const name##_loops[RUSH_ISAS][RUSH_ELEMENT_TYPES] = {RUSH_EACH_ISA(row, name)}

#define SHARED_RULES                                                                          \
    .kind = RUSH_POINTWISE, .shape = pointwise_shape, .run = pointwise_run, .launches = true, \
    .batch = rush_batch_pointwise

#define DESCRIBE_CHAIN(function, arity, saved, work, paired)                              \
    LOOP_TABLE(function, FLOAT_LOOPS);                                                    \
    enum { function##_saves = saved, function##_is_fixed = 0 };                           \
    static rush_tensor *function##_composed(const rush_call *c) {                         \
        rush_tensor *const *x = as_gradient_dtype(c);                                     \
        return APPLY_##arity(function, x);                                                \
    }                                                                                     \
    static const rush_op function##_op = {                                                \
        .schema = &(const rush_schema){.name = #function, .inputs = arity, .outputs = 1}, \
        SHARED_RULES,                                                                     \
        .promotion = RUSH_FLOATS,                                                         \
        .cost = work,                                                                     \
        .paired_loops = paired,                                                           \
        .formula = #function,                                                             \
        .loops = function##_loops,                                                        \
        .compose = function##_composed}
#define STAMP_CHAIN(function, arity, saved, work) DESCRIBE_CHAIN(function, arity, saved, work, NULL)
#define STAMP_SLOPE(name, function)         \
    LOOP_TABLE(name##_paired, FLOAT_LOOPS); \
    DESCRIBE_CHAIN(function, 2, RUSH_IN(0), 6, name##_paired_loops)

#define DECLARE_NARROW_LOOPS(isa, name) extern rush_narrow_loop *const LOOP(name##_narrow, isa, i64)[];
#define NARROW_LOOPS(isa, name) LOOP(name##_narrow, isa, i64),
#define STAMP_NARROW(name, ...)               \
    RUSH_EACH_ISA(DECLARE_NARROW_LOOPS, name) \
    static rush_narrow_loop *const *const name##_narrow_loops[RUSH_ISAS] = {RUSH_EACH_ISA(NARROW_LOOPS, name)}

#define STAMP_OP(name, arity, dtypes, a, b, c, ...)                                             \
    LOOP_TABLE(name, LOOPS_HERE);                                                               \
    RUSH_OP(name, __VA_ARGS__, SHARED_RULES, .promotion = RUSH_##dtypes, .loops = name##_loops, \
            .formula = #name "_value", .vjp = pointwise_vjp, .jvp = pointwise_jvp,              \
            .chains = {&a##_op, &b##_op, &c##_op}, .saves = {a##_saves, b##_saves, c##_saves},  \
            .fixed = a##_is_fixed | b##_is_fixed << 1 | c##_is_fixed << 2)

// clang-format off
#define LOOPS_HERE ALL_LOOPS
#include "kernels/pointwise/arithmetic.h"
#undef LOOPS_HERE
#define LOOPS_HERE FLOAT_LOOPS
#include "kernels/pointwise/elementary.h"
#include "kernels/pointwise/activations.h"
#undef LOOPS_HERE
#define LOOPS_HERE INTEGER_LOOPS
#include "kernels/pointwise/bitwise.h"
// clang-format on
