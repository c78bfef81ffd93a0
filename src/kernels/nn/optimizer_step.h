// The optimizer updates: one pass over a parameter, its gradient and its state.
#pragma once

#include "kernels/kernels.h"
#include "kernels/nn/optimizer_rules.h"

// A number that the state keeps as float32 or float64. Its data is NULL if the rule has no use for it.
typedef struct {
    void *data;
    bool is_float64;
} rush_stored_count;

// The arrays are flat, and of `dtype`, which may be a half type.
typedef struct {
    rush_update_rule rule;
    rush_dtype dtype;
    bool first;
    int64_t numel;
    const double *options;
    rush_stored_count step, product;  // before this step; count_step moves them on
    void *parameter;
    const void *grad;
    void *state[RUSH_UPDATE_ARRAYS];
} rush_optimizer_step_args;

// The elements in an item: whole cache lines.
enum { RUSH_UPDATE_PIECE = 256 };

#ifdef ELEM_BITS
#include "kernels/simd/convert.h"
#include "kernels/simd/vector.h"

// What a rule sees: a piece of its arrays as `elem`, and this step's counts.
typedef struct {
    bool first;  // the state is new, so SGD's momentum starts as the gradient
    const double *options;
    double step, product;  // the step count, and the product of NAdam's momenta so far
    void *parameter;
    const void *grad;
    void *state[RUSH_UPDATE_ARRAYS];  // NULL where the options need none
} rush_update_args;

#define LOAD(array) v_load_some((const elem *)(array) + begin + i, left)
#define STORE(array, value) v_store_some((elem *)(array) + begin + i, value, left)

// Runs the statements on each vector `p` of the parameter, with its gradient `g`, once maximize and weight decay,
// which all rules treat alike, have been applied. Then stores p.
#define EACH_UPDATE(...)                                                                            \
    do {                                                                                            \
        void *const parameter = a->parameter;                                                       \
        const void *const grad = a->grad;                                                           \
        const bool coupled = o[RUSH_WEIGHT_DECAY] != 0 && !o[RUSH_DECOUPLED];                       \
        const val sign = v_const(o[RUSH_MAXIMIZE] ? -1 : 1), decay = v_const(o[RUSH_WEIGHT_DECAY]), \
                  shrink = v_const(o[RUSH_DECOUPLED] ? 1 - o[RUSH_LR] * o[RUSH_WEIGHT_DECAY] : 1);  \
        EACH_VECTOR(end - begin, {                                                                  \
            val p = LOAD(parameter) * shrink, g = LOAD(grad) * sign;                                \
            if (coupled) g = v_fma(p, decay, g);                                                    \
            __VA_ARGS__;                                                                            \
            STORE(parameter, p);                                                                    \
        });                                                                                         \
    } while (0)

// An exponential moving average.
typedef struct {
    val keep, take;
} moving_average;

VECTOR moving_average keeping(double share) { return (moving_average){v_const(share), v_const(1 - share)}; }
VECTOR val next_mean(moving_average w, val mean, val x) { return v_fma(x - mean, w.take, mean); }
VECTOR val next_square(moving_average w, val square, val x) { return v_fma(x * w.take, x, square * w.keep); }

// How much weight an average that began at zero has gathered.
static inline double gathered(double keep, double step) { return 1 - pow(keep, step); }

static void sgd(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const momentum = a->state[0];
    const bool first = a->first, nesterov = o[RUSH_NESTEROV];
    const val lr = v_const(o[RUSH_LR]), keep = v_const(o[RUSH_MOMENTUM]), take = v_const(1 - o[RUSH_DAMPENING]);
    EACH_UPDATE({
        if (momentum) {
            val velocity = first ? g : v_fma(g, take, LOAD(momentum) * keep);
            STORE(momentum, velocity);
            g = nesterov ? v_fma(velocity, keep, g) : velocity;
        }
        p = v_fma(g, -lr, p);
    });
}

static void adam(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const mean = a->state[0], *const square = a->state[1], *const max_square = a->state[2];
    const moving_average w1 = keeping(o[RUSH_BETA1]), w2 = keeping(o[RUSH_BETA2]);
    const val eps = v_const(o[RUSH_EPS]), rate = v_const(o[RUSH_LR] / gathered(o[RUSH_BETA1], a->step)),
              correction = v_const(1 / sqrt(gathered(o[RUSH_BETA2], a->step)));
    EACH_UPDATE({
        val m = next_mean(w1, LOAD(mean), g), v = next_square(w2, LOAD(square), g);
        STORE(mean, m);
        STORE(square, v);
        if (max_square) STORE(max_square, v = v_maximum(v, LOAD(max_square)));
        p -= rate * m / v_fma(v_sqrt(v), correction, eps);
    });
}

static void rmsprop(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const square = a->state[0], *const momentum = a->state[1], *const mean = a->state[2];
    const moving_average w = keeping(o[RUSH_BETA2]);
    const val lr = v_const(o[RUSH_LR]), eps = v_const(o[RUSH_EPS]), keep = v_const(o[RUSH_MOMENTUM]);
    EACH_UPDATE({
        val v = next_square(w, LOAD(square), g);
        STORE(square, v);
        if (mean) {
            val m = next_mean(w, LOAD(mean), g);
            STORE(mean, m);
            v = v_fma(-m, m, v);
        }
        g /= v_sqrt(v) + eps;
        if (momentum) STORE(momentum, g = v_fma(LOAD(momentum), keep, g));
        p = v_fma(g, -lr, p);
    });
}

static void adagrad(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const sum = a->state[0];
    const val eps = v_const(o[RUSH_EPS]), rate = v_const(o[RUSH_LR] / (1 + (a->step - 1) * o[RUSH_DECAY]));
    EACH_UPDATE({
        val s = v_fma(g, g, LOAD(sum));
        STORE(sum, s);
        p -= rate * g / (v_sqrt(s) + eps);
    });
}

static void adadelta(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const square = a->state[0], *const square_of_moves = a->state[1];
    const moving_average w = keeping(o[RUSH_BETA2]);
    const val lr = v_const(o[RUSH_LR]), eps = v_const(o[RUSH_EPS]);
    EACH_UPDATE({
        val v = next_square(w, LOAD(square), g), u = LOAD(square_of_moves),
            move = v_sqrt(u + eps) / v_sqrt(v + eps) * g;
        STORE(square, v);
        STORE(square_of_moves, next_square(w, u, move));
        p = v_fma(move, -lr, p);
    });
}

static void adamax(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const mean = a->state[0], *const largest = a->state[1];
    const moving_average w = keeping(o[RUSH_BETA1]);
    const val eps = v_const(o[RUSH_EPS]), keep = v_const(o[RUSH_BETA2]),
              rate = v_const(o[RUSH_LR] / gathered(o[RUSH_BETA1], a->step));
    EACH_UPDATE({
        val m = next_mean(w, LOAD(mean), g), u = v_maximum(LOAD(largest) * keep, v_abs(g) + eps);
        STORE(mean, m);
        STORE(largest, u);
        p -= rate * m / u;
    });
}

// Until the average of squares spans enough steps for its variance to be finite, this is momentum alone.
static void radam(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const mean = a->state[0], *const square = a->state[1];
    const moving_average w1 = keeping(o[RUSH_BETA1]), w2 = keeping(o[RUSH_BETA2]);
    const double weight = gathered(o[RUSH_BETA2], a->step), limit = 2 / (1 - o[RUSH_BETA2]) - 1,
                 span = limit - 2 * a->step * pow(o[RUSH_BETA2], a->step) / weight;
    const bool adapts = span > 5;
    const double scale =
        adapts ? sqrt(weight * (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)) : 1;
    const val eps = v_const(o[RUSH_EPS]), rate = v_const(o[RUSH_LR] * scale / gathered(o[RUSH_BETA1], a->step));
    EACH_UPDATE({
        val m = next_mean(w1, LOAD(mean), g), v = next_square(w2, LOAD(square), g);
        STORE(mean, m);
        STORE(square, v);
        p -= adapts ? rate * m / (v_sqrt(v) + eps) : rate * m;
    });
}

static void nadam(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const mean = a->state[0], *const square = a->state[1];
    const moving_average w1 = keeping(o[RUSH_BETA1]), w2 = keeping(o[RUSH_BETA2]);
    const double now = rush_nadam_momentum(o, a->step), next = rush_nadam_momentum(o, a->step + 1);
    const val eps = v_const(o[RUSH_EPS]), correction = v_const(1 / sqrt(gathered(o[RUSH_BETA2], a->step))),
              of_grad = v_const(o[RUSH_LR] * (1 - now) / (1 - a->product)),
              of_mean = v_const(o[RUSH_LR] * next / (1 - a->product * next));
    EACH_UPDATE({
        val m = next_mean(w1, LOAD(mean), g), v = next_square(w2, LOAD(square), g);
        STORE(mean, m);
        STORE(square, v);
        p -= v_fma(of_grad, g, of_mean * m) / v_fma(v_sqrt(v), correction, eps);
    });
}

// Only the gradient's sign counts. Where that has flipped, the step shrinks and the element sits this one out.
static void rprop(const rush_update_args *a, const double *o, int64_t begin, int64_t end) {
    void *const previous = a->state[0], *const size = a->state[1];
    const val zero = v_const(0), down = v_const(o[RUSH_BETA1]), up = v_const(o[RUSH_BETA2]),
              least = v_const(o[RUSH_LEAST]), most = v_const(o[RUSH_MOST]);
    EACH_UPDATE({
        val agreement = g * LOAD(previous);
        mask flipped = v_lt(agreement, zero);
        val factor = v_select(flipped, down, v_select(v_gt(agreement, zero), up, v_const(1)));
        val s = v_at_most(v_at_least(LOAD(size) * factor, least), most);
        g = v_select(flipped, zero, g);
        STORE(size, s);
        STORE(previous, g);
        p -= v_sign(g) * s;
    });
}

#undef EACH_UPDATE
#undef STORE
#undef LOAD

// ---- The kernels. Each rule has its own, so that emitted code holds only the one that it uses.

typedef void update_function(const rush_update_args *a, const double *options, int64_t begin, int64_t end);

static double read_count(rush_stored_count count, double otherwise) {
    return !count.data ? otherwise : count.is_float64 ? *(const double *)count.data : *(const float *)count.data;
}

static void write_count(rush_stored_count count, double value) {
    if (count.data && count.is_float64) *(double *)count.data = value;
    else if (count.data) *(float *)count.data = (float)value;
}

static rush_update_args this_step(const rush_optimizer_step_args *a) {
    rush_update_args u = {.first = a->first,
                          .options = a->options,
                          .step = read_count(a->step, 0) + 1,
                          .product = read_count(a->product, 1),
                          .parameter = a->parameter,
                          .grad = a->grad};
    memcpy(u.state, a->state, sizeof u.state);
    if (a->rule == RUSH_NADAM_RULE) u.product *= rush_nadam_momentum(a->options, u.step);
    return u;
}

// Half types pass through the scratch, which has room for a piece of each array.
static void step_half_piece(update_function *rule, const rush_update_args *u, rush_dtype dtype, int64_t first,
                            int64_t count, elem *scratch) {
    enum { GRAD = 1, ARRAYS = 2 + RUSH_UPDATE_ARRAYS };
    void *const arrays[ARRAYS] = {u->parameter, (void *)u->grad, u->state[0], u->state[1], u->state[2]};
    elem *copies[ARRAYS] = {NULL};
    rush_patch patches[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) {
        if (!arrays[i]) continue;
        copies[i] = scratch + i * RUSH_UPDATE_PIECE;
        patches[i] = (rush_patch){
            .data = (uint16_t *)arrays[i] + first, .dtype = dtype, .rows = 1, .columns = count, .column_stride = 1};
        gather(copies[i], &patches[i]);
    }
    rush_update_args piece = *u;
    piece.parameter = copies[0];
    piece.grad = copies[GRAD];
    for (int i = 0; i < RUSH_UPDATE_ARRAYS; i++) piece.state[i] = copies[2 + i];
    rule(&piece, u->options, 0, count);
    for (int i = 0; i < ARRAYS; i++) {
        if (arrays[i] && i != GRAD) scatter(&patches[i], copies[i]);
    }
}

static void step_pieces(update_function *rule, const rush_optimizer_step_args *a, int64_t begin, int64_t end,
                        void *scratch) {
    const rush_update_args u = this_step(a);
    const int64_t first = begin * RUSH_UPDATE_PIECE, last = rush_smaller(end * RUSH_UPDATE_PIECE, a->numel);
    if (a->dtype >= RUSH_FLOAT32) {
        rule(&u, a->options, first, last);
        return;
    }
    for (int64_t at = first; at < last; at += RUSH_UPDATE_PIECE)
        step_half_piece(rule, &u, a->dtype, at, rush_smaller(RUSH_UPDATE_PIECE, last - at), scratch);
}

static void sgd_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(sgd, a, begin, end, scratch);
}
RUSH_KERNEL(sgd_step, FLOATS);

static void adam_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(adam, a, begin, end, scratch);
}
RUSH_KERNEL(adam_step, FLOATS);

static void rmsprop_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(rmsprop, a, begin, end, scratch);
}
RUSH_KERNEL(rmsprop_step, FLOATS);

static void adagrad_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(adagrad, a, begin, end, scratch);
}
RUSH_KERNEL(adagrad_step, FLOATS);

static void adadelta_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(adadelta, a, begin, end, scratch);
}
RUSH_KERNEL(adadelta_step, FLOATS);

static void adamax_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(adamax, a, begin, end, scratch);
}
RUSH_KERNEL(adamax_step, FLOATS);

static void radam_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(radam, a, begin, end, scratch);
}
RUSH_KERNEL(radam_step, FLOATS);

static void nadam_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(nadam, a, begin, end, scratch);
}
RUSH_KERNEL(nadam_step, FLOATS);

static void rprop_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    step_pieces(rprop, a, begin, end, scratch);
}
RUSH_KERNEL(rprop_step, FLOATS);

static void count_step(const rush_optimizer_step_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_update_args u = this_step(a);
    write_count(a->step, u.step);
    write_count(a->product, u.product);
}
RUSH_KERNEL(count_step, FLOATS);
#endif
