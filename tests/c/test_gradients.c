// Every row of the op table: reverse mode against finite differences at orders 1 and 2, forward mode against reverse
// mode, and vmap against a loop.
#include "op_cases.h"

typedef struct {
    const op_case *op;
    int count;
    rush_tensor *inputs[CASE_INPUTS];
} subject;

// The same weights for the same `seed` and shape. They keep a symmetric error from cancelling.
static rush_tensor *weighted_sum(rush_tensor *t, int seed) {
    rush_manual_seed(100 + seed);
    return rush_sum(rush_mul(t, random_normal(rush_shape(t), rush_dtype_of(t))));
}

static rush_list gradients(const subject *s, rush_tensor *scalar, unsigned flags) {
    return rush_gradients(RUSH_LIST(scalar), (rush_list){0}, (rush_list){s->inputs, s->count},
                          flags | RUSH_MATERIALIZE_GRADS);
}

// At order 1, a scalar made from the op's result; at order 2, one made from that scalar's gradients. The sine makes
// the gradient that reaches the op depend on the inputs, so a linear op's rule is itself differentiated.
static rush_tensor *objective(const subject *s, int order) {
    rush_tensor *total = weighted_sum(rush_sin(run_case(s->op, s->inputs)), 0);
    if (order == 1) return total;
    rush_list grads = gradients(s, total, RUSH_CREATE_GRAPH | RUSH_RETAIN_GRAPH);
    for (int i = 0; i < grads.count; i++) total = rush_add(total, weighted_sum(grads.items[i], 1 + i));
    return total;
}

static double objective_at(const subject *s, int order, double *element, double value) {
    rush_scope scope = rush_enter();
    double before = *element;
    *element = value;
    double result = rush_item(objective(s, order));
    *element = before;
    rush_leave(scope);
    return result;
}

static void check_order(const subject *s, int order) {
    const double step = 1e-6;
    rush_list grads = gradients(s, objective(s, order), 0);
    if (!CHECK_THAT(grads.count == s->count, "%s failed at order %d", s->op->text, order)) return;
    for (int k = 0; k < s->count; k++) {
        rush_tensor *estimate = rush_zeros_like(s->inputs[k]);
        double *x = rush_data(s->inputs[k]), *slope = rush_data(estimate);
        for (int64_t i = 0; i < estimate->numel; i++)
            slope[i] =
                (objective_at(s, order, &x[i], x[i] + step) - objective_at(s, order, &x[i], x[i] - step)) / (2 * step);
        double gap = difference(grads.items[k], estimate);
        CHECK_THAT(gap < 1e-5, "%s: order %d is off by %g for input %d", s->op->text, order, gap, k);
    }
}

TEST_ON_EACH_ISA(derivatives_match_finite_differences) {
    for (const op_case *c = op_cases; c->text; c = next_of_all_cases(c)) {
        rush_scope scope = rush_enter();
        subject s = {c};
        s.count = make_inputs(c, RUSH_FLOAT64, s.inputs);
        for (int order = 1; c->differentiable && order <= 2; order++) check_order(&s, order);
        rush_leave(scope);
    }
}

// Finite differences need float64. The narrower types must then agree with it, at inputs that they can hold exactly.
static void check_narrow(const op_case *c, rush_dtype dtype, double tolerance) {
    subject narrow = {c}, wide = {c};
    wide.count = narrow.count = make_inputs(c, dtype, narrow.inputs);
    for (int k = 0; k < narrow.count; k++)
        wide.inputs[k] = rush_set_requires_grad(rush_to(rush_detach(narrow.inputs[k]), RUSH_FLOAT64), true);
    rush_tensor *result = run_case(c, narrow.inputs), *reference = run_case(c, wide.inputs);
    CHECK_THAT(difference(result, reference) < tolerance, "%s differs in %s", c->text, rush_dtype_name(dtype));
    rush_list got = gradients(&narrow, rush_sum(rush_sin(result)), 0),
              wanted = gradients(&wide, rush_sum(rush_sin(reference)), 0);
    for (int k = 0; k < narrow.count; k++)
        CHECK_THAT(rush_dtype_of(rush_at(got, k)) == dtype &&
                       (dtype != RUSH_FLOAT32 || difference(rush_at(got, k), rush_at(wanted, k)) < 20 * tolerance),
                   "%s: the gradient differs in %s", c->text, rush_dtype_name(dtype));
}

TEST_ON_EACH_ISA(narrow_types_agree_with_float64) {
    for (const op_case *c = op_cases; c->text; c++) {
        if (!c->differentiable || strstr(c->text, "gaussian")) continue;  // which draws other numbers for each dtype
        rush_scope scope = rush_enter();
        check_narrow(c, RUSH_FLOAT32, 1e-5);
        check_narrow(c, RUSH_FLOAT16, 1e-2);
        rush_leave(scope);
    }
}

// ---- Forward mode and vmap

static rush_list value_of(rush_list inputs, void *c) {
    return rush_keep(
        RUSH_LIST(run_case(c, (rush_tensor *[]){rush_at(inputs, 0), rush_at(inputs, 1), rush_at(inputs, 2)})));
}
static rush_list scalar_of(rush_list inputs, void *c) {
    return rush_keep(RUSH_LIST(rush_sum(rush_sin(rush_at(value_of(inputs, c), 0)))));
}
static rush_list gradient_of(rush_list inputs, void *c) { return rush_grad(scalar_of, c, inputs, NULL); }

static rush_list tangent_of(rush_list inputs, void *c) {
    rush_tensor *tangents[CASE_INPUTS];
    for (int k = 0; k < inputs.count; k++) tangents[k] = rush_cos(inputs.items[k]);
    return rush_jvp(value_of, c, inputs, (rush_list){tangents, inputs.count}, NULL);
}

static void check_same(const op_case *c, const char *what, rush_list actual, rush_list expected) {
    CHECK_THAT(actual.count && actual.count == expected.count, "%s: %s failed", c->text, what);
    for (int i = 0; i < actual.count; i++)
        CHECK_THAT(difference(actual.items[i], rush_at(expected, i)) < 1e-9, "%s: result %d of %s differs", c->text, i,
                   what);
}

// w . J . v, from either side.
static rush_list along(rush_function *f, const op_case *c, rush_list inputs, rush_list tangents, rush_list weights,
                       bool forward) {
    rush_list found =
        forward ? rush_jvp(f, (void *)c, inputs, tangents, NULL) : rush_vjp(f, (void *)c, inputs, weights, NULL);
    rush_tensor *total = rush_number(0);
    for (int i = 0; i < found.count; i++)
        total = rush_add(total, rush_sum(rush_mul(found.items[i], rush_at(forward ? weights : tangents, i))));
    return rush_keep(RUSH_LIST(total));
}

static rush_list random_like(rush_list models) {
    rush_list values = rush_keep(models);
    for (int i = 0; i < values.count; i++) ((rush_tensor **)values.items)[i] = rush_randn_like(models.items[i]);
    return values;
}

// w . (J v) must be (w J) . v: for the op, for its gradient, and for its tangent.
TEST(forward_mode_agrees_with_reverse_mode) {
    rush_function *const functions[] = {value_of, gradient_of, tangent_of};
    for (const op_case *c = op_cases; c->text; c = next_of_all_cases(c)) {
        for (int f = 0; c->differentiable && f < RUSH_LENGTH(functions); f++) {
            rush_scope scope = rush_enter();
            subject s = {c};
            rush_list inputs = {s.inputs, make_inputs(c, RUSH_FLOAT64, s.inputs)};
            rush_list weights = random_like(functions[f](inputs, (void *)c)), tangents = random_like(inputs);
            check_same(c, f ? "jvp at order 2" : "jvp", along(functions[f], c, inputs, tangents, weights, true),
                       along(functions[f], c, inputs, tangents, weights, false));
            rush_leave(scope);
        }
    }
}

// `mask` says which inputs have a batch. It is their last dimension, so that no rule can count on its stride.
static void check_vmap(const op_case *c, rush_function *f, const char *what, unsigned mask) {
    rush_tensor *samples[2][CASE_INPUTS], *batches[CASE_INPUTS], *expected[CASE_INPUTS];
    int64_t dims[CASE_INPUTS];
    int count = make_inputs(c, RUSH_FLOAT64, samples[0]);
    for (int k = 0; k < count; k++) {
        samples[1][k] = mask >> k & 1 ? rush_mul(samples[0][k], rush_number(0.83)) : samples[0][k];
        batches[k] = mask >> k & 1 ? rush_stack_with(RUSH_LIST(samples[0][k], samples[1][k]), -1) : samples[0][k];
        dims[k] = mask >> k & 1 ? -1 : RUSH_NONE;
    }
    rush_list first = f((rush_list){samples[0], count}, (void *)c),
              second = f((rush_list){samples[1], count}, (void *)c);
    for (int i = 0; i < first.count; i++) expected[i] = rush_stack(RUSH_LIST(first.items[i], rush_at(second, i)));
    rush_vmap_options options = {.in_dims = {dims, count}, .randomness = RUSH_RANDOMNESS_SAME};
    rush_list actual = rush_vmap(f, (void *)c, (rush_list){batches, count}, options);
    // A copy of an input that has no batch can't take a batched write.
    if (!(mask & 1) && rush_failed() && strstr(rush_thread.message, "written in place")) rush_take_error();
    else check_same(c, what, actual, (rush_list){expected, first.count});
}

static bool is_batchable(const op_case *c) {
    static const char *const refused[] = {"nonzero",     "stepped",    "trunc_normal", "orthogonal",     "bernoulli",
                                          "multinomial", "poisson",    "binomial",     "standard_gamma", "dirichlet",
                                          "as_strided",  "view_dtype", "rrelu_with"};
    for (int i = 0; i < RUSH_LENGTH(refused); i++) {
        if (strstr(c->text, refused[i])) return false;
    }
    return true;
}

TEST(vmap_agrees_with_a_loop) {
    for (const op_case *c = op_cases; c->text; c++) {
        rush_scope scope = rush_enter();
        int count = is_batchable(c) ? make_inputs(c, RUSH_FLOAT64, (rush_tensor *[CASE_INPUTS]){0}) : 0;
        for (unsigned mask = 1; mask < 1u << count; mask++) {
            check_vmap(c, value_of, "vmap", mask);
            if (c->differentiable)
                check_vmap(c, gradient_of, "vmap of grad", mask), check_vmap(c, tangent_of, "vmap of jvp", mask);
        }
        rush_leave(scope);
    }
}

// ---- No op is left out

TEST(every_primitive_has_its_rules) {
    for (const rush_op_entry *e = rush_op_table; e->name; e++) {
        const rush_op *op = e->op;
        bool takes_tensors = op->schema->inputs && op->schema->parameters[0].type == RUSH_TENSOR_PARAMETER;
        bool depends_on_values = op == &rush_op_nonzero || op == &rush_op_prim_repeat_interleave;
        CHECK_THAT(!rush_is_differentiable(op) || op->jvp || op->linear, "%s has no forward rule", e->name);
        CHECK_THAT(!op->shape || !takes_tensors || op->batch || op->compose || op->writes || depends_on_values,
                   "%s has no batching rule", e->name);
    }
}

static struct {
    const rush_op *op;
    bool smooth;
} seen[2048];
static bool in_smooth_row;

static int place_of(const rush_op *op) {
    int i = 0;
    while (seen[i].op && seen[i].op != op) i++;
    return i;
}

static void note(const rush_op *op) {
    int i = place_of(op);
    seen[i].op = op;
    seen[i].smooth |= in_smooth_row;
}

TEST(every_op_has_a_row) {
    if (!REQUIRES(has_every_case)) return;
    for (const op_case *c = op_cases; c->text; c = next_of_all_cases(c)) {
        rush_scope scope = rush_enter();
        subject s = {c};
        s.count = make_inputs(c, RUSH_FLOAT64, s.inputs);
        rush_observe_op = note, in_smooth_row = c->differentiable;
        rush_tensor *result = run_case(c, s.inputs);
        CHECK_THAT(result && rush_requires_grad(result) == c->differentiable, "%s is in the wrong kind of row",
                   c->text);
        if (c->differentiable) gradients(&s, rush_sum(result), 0);
        rush_observe_op = NULL;
        rush_leave(scope);
    }
    for (const rush_op_entry *e = rush_op_table; e->name; e++) {
        if (!e->op->shape && !e->op->compose && !e->op->select)
            continue;  // only ever a node, made by a write to a view
        bool has_derivative =
            rush_is_differentiable(e->op) && !(e->op->fixed & RUSH_IN(0)) && e->op != &rush_op_non_differentiable;
        // Its derivative passes straight through a rounding, which finite differences can't.
        has_derivative &= e->op != &rush_op_quantized_linear;
        CHECK_THAT(seen[place_of(e->op)].op && (seen[place_of(e->op)].smooth || !has_derivative),
                   "no row in cases/ reaches %s", e->name);
    }
}
