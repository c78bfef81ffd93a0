// The optimizers' steps as op calls. They are the only form of those that have no kernel, and for the rest they run in
// the kernel's place when the step itself must be differentiated.
//
// A formula replaces the fields of an `update` with new tensors, and writes to none. Options are read from their
// tensor, so that a gradient reaches one that is being learned, and a replay sees one that has changed.
#include "call/common.h"
#include "optim/optim.h"

typedef struct {
    const rush_group_step *group;
    rush_dtype dtype;  // of the parameter, before it was widened
    bool first;        // the state is new
    rush_tensor *p, *g;
    rush_tensor *state[RUSH_STATE_SIZE];  // whose count already includes this step
} update;

static rush_tensor *option(const update *u, int place) { return rush_select(u->group->tensor, 0, place); }
static rush_tensor *is_set(const update *u, int place) { return rush_ne(option(u, place), rush_integer(0)); }
static rush_tensor *step_count(const update *u) { return u->state[RUSH_STEP_COUNT]; }
static rush_tensor *plus(rush_tensor *t, double number) { return rush_add(t, rush_number(number)); }

// An exponential moving average, which keeps the share at `place`.
static rush_tensor *average(const update *u, int place, rush_tensor *mean, rush_tensor *x) {
    return rush_add(mean, rush_mul(rush_sub(x, mean), rush_one_minus(option(u, place))));
}
// How much weight such an average has gathered since it began at zero.
static rush_tensor *gathered(const update *u, int place) {
    return rush_one_minus(rush_pow(option(u, place), step_count(u)));
}

// A root whose derivative at 0 is taken as 0, so that an element with no gradient spreads no NaN.
static rush_tensor *root(rush_tensor *t) {
    rush_tensor *zero = rush_eq(t, rush_integer(0));
    return rush_prim_where(rush_integer(0), rush_sqrt(rush_prim_where(rush_integer(1), t, zero)), zero);
}
static rush_tensor *over_root(const update *u, rush_tensor *t, rush_tensor *square) {
    return rush_div(t, rush_add(root(square), option(u, RUSH_EPS)));
}

static void descend(update *u, rush_tensor *direction) {
    u->p = rush_sub(u->p, rush_mul(direction, option(u, RUSH_LR)));
}
static void shrink(update *u) {
    u->p = rush_mul(u->p, rush_one_minus(rush_mul(option(u, RUSH_LR), option(u, RUSH_WEIGHT_DECAY))));
}
static void decay_weights(update *u) {
    if (u->group->options[RUSH_DECOUPLED]) shrink(u);
    else u->g = rush_add(u->g, rush_mul(u->p, option(u, RUSH_WEIGHT_DECAY)));
}

// Adam's two averages.
static void update_moments(update *u) {
    decay_weights(u);
    u->state[0] = average(u, RUSH_BETA1, u->state[0], u->g);
    u->state[1] = average(u, RUSH_BETA2, u->state[1], rush_square(u->g));
}

// ---- Those that also have a kernel

static void sgd(update *u) {
    decay_weights(u);
    if (u->state[0]) {
        rush_tensor *keep = option(u, RUSH_MOMENTUM), *take = rush_one_minus(option(u, RUSH_DAMPENING));
        u->state[0] = u->first ? u->g : rush_add(rush_mul(u->state[0], keep), rush_mul(u->g, take));
        u->g = u->group->options[RUSH_NESTEROV] ? rush_add(u->g, rush_mul(u->state[0], keep)) : u->state[0];
    }
    descend(u, u->g);
}

static void adam(update *u) {
    update_moments(u);
    if (u->state[2]) u->state[2] = rush_maximum(u->state[2], u->state[1]);
    rush_tensor *square = rush_div(u->state[2] ? u->state[2] : u->state[1], gathered(u, RUSH_BETA2));
    descend(u, over_root(u, rush_div(u->state[0], gathered(u, RUSH_BETA1)), square));
}

static void rmsprop(update *u) {
    decay_weights(u);
    u->state[0] = average(u, RUSH_BETA2, u->state[0], rush_square(u->g));
    if (u->state[2]) u->state[2] = average(u, RUSH_BETA2, u->state[2], u->g);
    rush_tensor *move = over_root(u, u->g, u->state[2] ? rush_sub(u->state[0], rush_square(u->state[2])) : u->state[0]);
    if (u->state[1]) u->state[1] = rush_add(rush_mul(u->state[1], option(u, RUSH_MOMENTUM)), move);
    descend(u, u->state[1] ? u->state[1] : move);
}

static void adagrad(update *u) {
    decay_weights(u);
    u->state[0] = rush_add(u->state[0], rush_square(u->g));
    rush_tensor *slowing = plus(rush_mul(plus(step_count(u), -1), option(u, RUSH_DECAY)), 1);
    descend(u, rush_div(over_root(u, u->g, u->state[0]), slowing));
}

static void adadelta(update *u) {
    decay_weights(u);
    u->state[0] = average(u, RUSH_BETA2, u->state[0], rush_square(u->g));
    rush_tensor *eps = option(u, RUSH_EPS);
    rush_tensor *move = rush_mul(u->g, rush_sqrt(rush_div(rush_add(u->state[1], eps), rush_add(u->state[0], eps))));
    u->state[1] = average(u, RUSH_BETA2, u->state[1], rush_square(move));
    descend(u, move);
}

static void adamax(update *u) {
    decay_weights(u);
    u->state[0] = average(u, RUSH_BETA1, u->state[0], u->g);
    u->state[1] =
        rush_maximum(rush_mul(u->state[1], option(u, RUSH_BETA2)), rush_add(rush_abs(u->g), option(u, RUSH_EPS)));
    descend(u, rush_div(u->state[0], rush_mul(u->state[1], gathered(u, RUSH_BETA1))));
}

static rush_tensor *rectifier(rush_tensor *span) { return rush_div(rush_mul(plus(span, -4), plus(span, -2)), span); }

static void radam(update *u) {
    update_moments(u);
    rush_tensor *weight = gathered(u, RUSH_BETA2), *mean = rush_div(u->state[0], gathered(u, RUSH_BETA1));
    rush_tensor *limit = plus(rush_div(rush_number(2), rush_one_minus(option(u, RUSH_BETA2))), -1);
    rush_tensor *span =
        rush_sub(limit, rush_scale(rush_div(rush_mul(step_count(u), rush_one_minus(weight)), weight), 2));
    rush_tensor *five = rush_number(5), *adapts = rush_gt(span, five);
    rush_tensor *ratio = rush_div(rectifier(rush_clamp_min(span, five)), rectifier(rush_clamp_min(limit, five)));
    rush_tensor *adapted = over_root(u, rush_mul(mean, rush_sqrt(rush_mul(weight, ratio))), u->state[1]);
    descend(u, rush_prim_where(adapted, mean, adapts));
}

static rush_tensor *nadam_momentum(const update *u, rush_tensor *step) {
    rush_tensor *warming = rush_pow(rush_number(0.96), rush_mul(step, option(u, RUSH_DECAY)));
    return rush_mul(option(u, RUSH_BETA1), rush_one_minus(rush_scale(warming, 0.5)));
}

static void nadam(update *u) {
    update_moments(u);
    rush_tensor *now = nadam_momentum(u, step_count(u)), *next = nadam_momentum(u, plus(step_count(u), 1));
    rush_tensor *product = rush_mul(u->state[RUSH_MOMENTUM_PRODUCT], now);
    rush_tensor *of_grad = rush_div(rush_one_minus(now), rush_one_minus(product));
    rush_tensor *of_mean = rush_div(next, rush_one_minus(rush_mul(product, next)));
    rush_tensor *mixed = rush_add(rush_mul(u->g, of_grad), rush_mul(u->state[0], of_mean));
    u->state[RUSH_MOMENTUM_PRODUCT] = product;
    descend(u, over_root(u, mixed, rush_div(u->state[1], gathered(u, RUSH_BETA2))));
}

static void rprop(update *u) {
    rush_tensor *zero = rush_integer(0), *agreement = rush_mul(u->g, u->state[0]), *flipped = rush_lt(agreement, zero);
    rush_tensor *factor = rush_prim_where(option(u, RUSH_BETA2), rush_integer(1), rush_gt(agreement, zero));
    rush_tensor *size = rush_mul(u->state[1], rush_prim_where(option(u, RUSH_BETA1), factor, flipped));
    u->state[0] = rush_prim_where(zero, u->g, flipped);
    u->state[1] = rush_clamp(size, option(u, RUSH_LEAST), option(u, RUSH_MOST));
    u->p = rush_sub(u->p, rush_mul(rush_sign(u->state[0]), u->state[1]));
}

// ---- Polyak's averaging. The state is the average, the next step's rate, and the next step's weight in the average.

static void asgd(update *u) {
    decay_weights(u);
    rush_tensor *rate = u->state[1], *lambda = option(u, RUSH_DECAY), *lr = option(u, RUSH_LR);
    u->p = rush_sub(rush_mul(u->p, rush_one_minus(rush_mul(lambda, rate))), rush_mul(u->g, rate));
    u->state[0] = rush_lerp(u->state[0], rush_cast(u->p, rush_dtype_of(u->state[0])), u->state[RUSH_MOMENTUM_PRODUCT]);
    u->state[1] = rush_div(lr, rush_pow(plus(rush_mul(rush_mul(lambda, lr), step_count(u)), 1), option(u, RUSH_POWER)));
    rush_tensor *averaged = rush_sub(step_count(u), option(u, RUSH_AVERAGING_START));
    u->state[RUSH_MOMENTUM_PRODUCT] = rush_reciprocal(rush_clamp_min(averaged, rush_integer(1)));
}

// ---- Shazeer and Stern's Adafactor. A matrix's mean squares are kept as the means of their rows and their columns.

static rush_tensor *root_mean_square(rush_tensor *t) { return rush_sqrt(rush_mean(rush_square(t))); }

static rush_tensor *towards(rush_tensor *mean, rush_tensor *x, rush_tensor *weight) {
    return rush_add(mean, rush_mul(rush_sub(x, mean), weight));
}

static void adafactor(update *u) {
    const int bits = u->dtype == RUSH_FLOAT64 ? 52 : u->dtype == RUSH_FLOAT32 ? 23 : u->dtype == RUSH_FLOAT16 ? 10 : 7;
    rush_tensor *given = option(u, RUSH_LEAST);
    rush_tensor *eps = rush_prim_where(rush_number(ldexp(1, -bits)), given, rush_isnan(given));
    rush_tensor *weight = rush_pow(step_count(u), option(u, RUSH_DECAY)), *squares = rush_square(u->g);
    if (u->state[2]) {
        u->state[2] = towards(u->state[2], squares, weight);
        squares = u->state[2];
    } else {
        u->state[0] = towards(u->state[0], rush_mean_along(squares, -1, true), weight);
        u->state[1] = towards(u->state[1], rush_mean_along(squares, -2, true), weight);
        rush_tensor *overall = rush_clamp_min(rush_mean_along(u->state[0], -2, true), eps);
        squares = rush_mul(rush_div(u->state[0], overall), u->state[1]);
    }
    rush_tensor *move = rush_mul(u->g, rush_rsqrt(rush_clamp_min(squares, rush_square(eps))));
    rush_tensor *excess = rush_clamp_min(rush_div(root_mean_square(move), option(u, RUSH_CLIPPING)), rush_integer(1));
    rush_tensor *rate = rush_mul(rush_maximum(root_mean_square(u->p), option(u, RUSH_MOST)),
                                 rush_minimum(option(u, RUSH_LR), rush_rsqrt(step_count(u))));
    shrink(u);
    u->p = rush_sub(u->p, rush_mul(move, rush_div(rate, excess)));
}

// ---- Muon: momentum, with its singular values pushed towards 1 by Newton and Schulz's iteration

// The iteration is defined in bfloat16. Its products are faster in float32, and come out the same.
static rush_tensor *rounded(rush_tensor *t) { return rush_cast(rush_cast(t, RUSH_BFLOAT16), RUSH_FLOAT32); }

// Of a matrix that is no taller than it is wide.
static rush_tensor *orthogonalized(const update *u, rush_tensor *x) {
    rush_tensor *a = option(u, RUSH_COEFFICIENTS), *b = option(u, RUSH_COEFFICIENTS + 1),
                *c = option(u, RUSH_COEFFICIENTS + 2);
    x = rounded(x);
    x = rounded(rush_div(x, rush_clamp_min(rounded(rush_linalg_vector_norm(x)), option(u, RUSH_EPS))));
    for (int i = 0; i < u->group->options[RUSH_ITERATIONS] && x; i++) {
        rush_scope scope = rush_open();
        rush_tensor *gram = rounded(rush_mm(x, rush_t(x)));
        rush_tensor *polynomial = rounded(rush_add(rush_mul(gram, b), rush_mul(rush_mm(gram, gram), c)));
        x = rush_leave_with(scope, rounded(rush_add(rush_mul(x, a), rush_mm(polynomial, x))));
    }
    return x;
}

static void muon(update *u) {
    if (!rush_require_dims("a parameter", u->p, 2)) return;
    const double rows = u->p->shape[0], columns = u->p->shape[1];
    u->state[0] = average(u, RUSH_MOMENTUM, u->state[0], u->g);
    rush_tensor *ahead = average(u, RUSH_MOMENTUM, u->state[0], u->g);
    rush_tensor *move = rush_prim_where(ahead, u->state[0], is_set(u, RUSH_NESTEROV));
    move = rows > columns ? rush_t(orthogonalized(u, rush_t(move))) : orthogonalized(u, move);
    const double scale =
        u->group->options[RUSH_VARIANT] ? 0.2 * sqrt(fmax(rows, columns)) : sqrt(fmax(1, rows / columns));
    shrink(u);
    descend(u, rush_scale(rush_cast(move, rush_dtype_of(u->p)), scale));
}

// ---- Adam on the elements that a sparse gradient has. Its eps is added before the bias is corrected.

static void sparse_adam(update *u) {
    u->state[0] = average(u, RUSH_BETA1, u->state[0], u->g);
    u->state[1] = average(u, RUSH_BETA2, u->state[1], rush_square(u->g));
    rush_tensor *correction = rush_div(rush_sqrt(gathered(u, RUSH_BETA2)), gathered(u, RUSH_BETA1));
    descend(u, rush_mul(over_root(u, u->state[0], u->state[1]), correction));
}

// ---- Running one

static void (*const formulas[RUSH_OPTIMIZER_KINDS])(update *u) = {
    [RUSH_SGD_RULE] = sgd,
    [RUSH_ADAM_RULE] = adam,
    [RUSH_RMSPROP_RULE] = rmsprop,
    [RUSH_ADAGRAD_RULE] = adagrad,
    [RUSH_ADADELTA_RULE] = adadelta,
    [RUSH_ADAMAX_RULE] = adamax,
    [RUSH_RADAM_RULE] = radam,
    [RUSH_NADAM_RULE] = nadam,
    [RUSH_RPROP_RULE] = rprop,
    [RUSH_ASGD_RULE] = asgd,
    [RUSH_ADAFACTOR_RULE] = adafactor,
    [RUSH_MUON_RULE] = muon,
    [RUSH_SPARSE_ADAM_RULE] = sparse_adam,
};

// The graph saves what a formula reads, so that must not be what the step then overwrites.
static rush_tensor *operand(const rush_group_step *group, rush_tensor *t) {
    return t ? rush_widen(group->differentiable ? rush_clone(t) : t) : NULL;
}

static void step_whole(rush_tensor *p, rush_tensor *grad, rush_tensor *const *state, const rush_group_step *group,
                       bool first) {
    if (rush_pending()) return;
    update u = {.group = group, .dtype = p->dtype, .first = first, .p = operand(group, p)};
    u.g = rush_mul(rush_widen(grad), rush_one_minus(rush_scale(option(&u, RUSH_MAXIMIZE), 2)));
    for (int i = 0; i < RUSH_STATE_SIZE; i++) u.state[i] = operand(group, state[i]);
    if (step_count(&u)) u.state[RUSH_STEP_COUNT] = plus(rush_cast(rush_detach(step_count(&u)), RUSH_FLOAT64), 1);
    if (rush_pending()) return;
    formulas[group->rule](&u);
    for (int i = 0; i < RUSH_STATE_SIZE; i++) {
        if (state[i]) rush_copy_(state[i], u.state[i]);
    }
    rush_copy_(p, u.p);
}

// The step is taken on copies of the gradient's positions, which are then put back.
static void step_at_positions(rush_tensor *p, rush_tensor *grad, rush_tensor *const *state,
                              const rush_group_step *group) {
    grad = rush_coalesce(grad);
    const rush_list positions = rush_unbind(rush_sparse_indices(grad));
    rush_tensor *part = rush_prim_index(p, positions, 0, false), *parts[RUSH_STATE_SIZE];
    for (int i = 0; i < RUSH_STATE_SIZE; i++)
        parts[i] = state[i] && i < RUSH_UPDATE_ARRAYS ? rush_prim_index(state[i], positions, 0, false) : state[i];
    step_whole(part, rush_sparse_values(grad), parts, group, false);
    for (int i = 0; i < RUSH_UPDATE_ARRAYS; i++) {
        if (state[i]) rush_index_put_(state[i], positions, parts[i]);
    }
    rush_index_put_(p, positions, part);
}

void rush_step_by_formula(rush_tensor *p, rush_tensor *grad, rush_tensor *const *state, const rush_group_step *group,
                          bool first) {
    const bool sparse = group->rule == RUSH_SPARSE_ADAM_RULE;
    if (rush_pending() || !rush_require_float(p) ||
        !RUSH_REQUIRE(
            rush_is_sparse(grad) == sparse, "%s",
            sparse ? "it takes only sparse gradients; use Adam for dense ones" : "this step takes no sparse gradients"))
        return;
    if (sparse) step_at_positions(p, grad, state, group);
    else step_whole(p, grad, state, group, first);
}
