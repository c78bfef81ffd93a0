// The random primitives. Each fills a tensor shaped like its input, in memory order, drawing exactly what PyTorch
// draws. They run on one thread and hold the generator only while they draw.
#include "ops/random/primitives.h"
#include "kernels/random/categories.h"
#include "kernels/random/continuous.h"
#include "kernels/random/discrete.h"
#include "ops/complex/rules.h"
#include "random/generator.h"

static bool like_input(const rush_call *c) {
    return rush_give(c, rush_new_in_format(c->in[0], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}

// Dense memory of `dtype` in the result's order: the result itself, if it is that.
static rush_tensor *workspace(const rush_call *c, rush_dtype dtype) {
    rush_tensor *out = c->out[0];
    return out->dtype == dtype && rush_is_dense(out)
               ? out
               : rush_allocate(rush_new_in_format(out, dtype, RUSH_PRESERVE_FORMAT));
}

static rush_tensor *uniform_workspace(const rush_call *c, rush_generator *g, rush_dtype dtype) {
    rush_tensor *u = workspace(c, dtype);
    if (!u) return NULL;
    rush_launch_draws(g, &rush_kernel_draw_uniforms, dtype, &(rush_uniform_args){.out = rush_write(u)}, u->numel);
    return u;
}

// For the same numbers in each sample, the op runs once on one sample's shape. Otherwise it runs on the whole batch.
rush_tensor *rush_batch_random(const rush_batch *b) {
    if (b->randomness == RUSH_RANDOMNESS_DIFFERENT) {
        if (b->op == &rush_op_randperm)
            return rush_argsort(rush_rand_with(RUSH_INTS(b->size, b->sample_out[0]->numel),
                                               ((const randperm_attrs *)b->attrs)->generator, RUSH_FLOAT64));
        b->in[0] = rush_with_batch(b, 0);
        if (b->op == &rush_op_multinomial) b->in[0] = rush_flatten_with(b->in[0], 0, -2);
        for (int i = 1; i < b->n_in; i++) b->in[i] = rush_aligned(b, i, b->sample_in[0]->ndim);
        return rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs});
    }
    bool parameters_vary = b->op == &rush_op_multinomial && b->batched[0];
    for (int i = 1; i < b->n_in; i++) parameters_vary |= b->batched[i];
    if (!RUSH_REQUIRE(!parameters_vary,
                      "vmap with randomness='same' can't draw from batched probabilities or parameters"))
        return NULL;
    if (b->n_in && b->batched[0]) b->in[0] = rush_select(b->in[0], 0, 0);
    rush_tensor *draw = rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs});
    // Each sample gets its own copy, since a new tensor may be written in place.
    return rush_contiguous(rush_expand_batch(b, draw, rush_shape_of(b->sample_out[0])));
}

// For a call whose workspace is not its result. The pieces follow one another in memory, so the draws keep their order.
static bool cut_draws(const rush_call *c, rush_cut *cut) {
    const rush_tensor *out = c->out[0];
    const bool needs_none =
        c->op == &rush_op_uniform ? !rush_is_half(out->dtype) : c->op == &rush_op_integers && out->dtype == RUSH_INT64;
    if ((needs_none && rush_is_dense(out)) || !rush_cut_pointwise(c, cut)) return false;
    if (c->op != &rush_op_exponential)
        rush_shrink_cut(cut, 32);  // so that the numbers never leave the core that drew them
    return true;
}

// ---- Continuous

static bool uniform_shape(const rush_call *c) {
    const uniform_attrs *a = c->attrs;
    return rush_require_float(c->in[0]) &&
           RUSH_REQUIRE(a->from <= a->to && a->to - a->from <= rush_dtypes[c->in[0]->dtype].highest,
                        "[%g, %g) is not a range of %s", a->from, a->to, RUSH_DTYPE(c->in[0])) &&
           like_input(c);
}
static void uniform_run(const rush_call *c) {
    const uniform_attrs *a = c->attrs;
    rush_tensor *out = c->out[0], *u = uniform_workspace(c, a->generator, rush_dtypes[out->dtype].compute),
                *from = rush_number(a->from);
    bool unit = a->from == 0 && a->to == 1;
    if (!unit) rush_compute(&rush_op_prim_add_scaled, u, RUSH_LIST(from, u, rush_number(a->to - a->from)));
    if (!rush_copy_data(out, u) || (unit && u->dtype == out->dtype)) return;
    // Rounding may have reached the open end, which then wraps around to the closed one.
    rush_tensor *reached =
        rush_compute(&rush_op_eq, rush_allocate(rush_new_in_format(out, RUSH_BOOL, RUSH_PRESERVE_FORMAT)),
                     RUSH_LIST(out, rush_number(a->to)));
    rush_compute(&rush_op_prim_where, out, RUSH_LIST(from, out, reached));
}
RUSH_OP(uniform, "uniform(Tensor input, float from=0.0, float to=1.0, *, Generator? generator=None) [mutator]",
        .shape = uniform_shape, .models = RUSH_IN(0), .run = uniform_run, .works_inplace = true, .launches = true,
        .random = true, .batch = rush_batch_random, .cut = cut_draws,
        .on_complex = RUSH_COMPLEX_RULE(uniform, rush_uniform_rule, NULL));

static bool gaussian_shape(const rush_call *c) {
    double std = ((const gaussian_attrs *)c->attrs)->std;
    return rush_require_float(c->in[0]) && RUSH_REQUIRE(std >= 0, "std must be >= 0, not %g", std) && like_input(c);
}

static void draw_gaussians(const gaussian_attrs *a, const rush_kernel *kernel, rush_tensor *x, bool skips_ragged_end) {
    if (!x) return;
    rush_normal_args args = {
        .out = rush_write(x), .mean = a->mean, .std = a->std, .skips_ragged_end = skips_ragged_end};
    rush_launch_draws(a->generator, kernel, x->dtype, &args, x->numel);
}

// Half types, in pieces of whole blocks. The last piece takes the ragged end with it.
static void gaussian_in_pieces(rush_tensor *out, const gaussian_attrs *a) {
    rush_tensor *flat = rush_relayout(out, RUSH_INTS(out->numel), NULL, out->offset);
    for (int64_t start = 0, count; start < out->numel && !rush_pending(); start += count) {
        count = rush_round_up(RUSH_PIECE, 16);
        if (out->numel - start < 2 * count) count = out->numel - start;
        rush_scope scope = rush_open();
        rush_tensor *x = rush_new_buffer(RUSH_INTS(count), RUSH_FLOAT32);
        draw_gaussians(a, &rush_kernel_draw_normals_in_blocks, x, true);
        rush_copy_data(rush_piece(flat, 0, start, count), x);
        rush_leave(scope);
    }
}

static void gaussian_run(const rush_call *c) {
    const gaussian_attrs *a = c->attrs;
    rush_tensor *out = c->out[0];
    bool in_blocks = out->contiguous && out->numel >= 16;
    if (in_blocks && rush_is_half(out->dtype)) {
        gaussian_in_pieces(out, a);
        return;
    }
    rush_tensor *x = workspace(c, in_blocks ? rush_dtypes[out->dtype].compute : RUSH_FLOAT64);
    draw_gaussians(a, in_blocks ? &rush_kernel_draw_normals_in_blocks : &rush_kernel_draw_normals, x, false);
    rush_copy_data(out, x);
}
RUSH_OP(gaussian, "normal(Tensor input, float mean=0.0, float std=1.0, *, Generator? generator=None) [mutator]",
        .shape = gaussian_shape, .models = RUSH_IN(0), .run = gaussian_run, .works_inplace = true, .launches = true,
        .random = true, .batch = rush_batch_random,
        .on_complex = RUSH_COMPLEX_RULE(gaussian, rush_gaussian_rule, NULL));

static bool exponential_shape(const rush_call *c) {
    double rate = ((const exponential_attrs *)c->attrs)->lambd;
    return rush_require_float(c->in[0]) && RUSH_REQUIRE(rate > 0, "lambd must be > 0, not %g", rate) && like_input(c);
}
static void exponential_run(const rush_call *c) {
    const exponential_attrs *a = c->attrs;
    rush_tensor *u = uniform_workspace(c, a->generator, RUSH_FLOAT64);
    rush_compute(&rush_op_neg, u, RUSH_LIST(u));
    rush_compute(&rush_op_log1p, u, RUSH_LIST(u));
    rush_copy_data(c->out[0], rush_compute(&rush_op_mul, u, RUSH_LIST(u, rush_number(-1 / a->lambd))));
}
RUSH_OP(exponential, "exponential(Tensor input, float lambd=1.0, *, Generator? generator=None) [mutator]",
        .shape = exponential_shape, .models = RUSH_IN(0), .run = exponential_run, .works_inplace = true,
        .launches = true, .random = true, .batch = rush_batch_random, .cut = cut_draws);

// ---- Discrete

static bool bernoulli_shape(const rush_call *c) {
    return rush_require_float(c->in[1]) &&
           RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(c->in[1]), rush_shape_of(c->in[0])),
                        "probabilities of shape %s don't broadcast to %s", RUSH_SHAPE(c->in[1]),
                        RUSH_SHAPE(c->in[0])) &&
           like_input(c);
}
static bool bernoulli_check(const rush_call *c) { return rush_require_probabilities("p", c->in[1]); }
// The numbers are drawn as wide as the probabilities are, and a Python number is a double.
static void bernoulli_run(const rush_call *c) {
    rush_tensor *u =
        uniform_workspace(c, ((const prim_bernoulli_attrs *)c->attrs)->generator, rush_dtypes[c->in[1]->dtype].compute);
    rush_compute(&rush_op_lt, c->out[0], RUSH_LIST(u, c->in[1]));
}
RUSH_OP(prim_bernoulli, "bernoulli(Tensor input, Tensor p, Generator? generator) [private inplace]",
        .shape = bernoulli_shape, .models = RUSH_IN(0), .check = bernoulli_check, .run = bernoulli_run,
        .works_inplace = true, .launches = true, .random = true, .batch = rush_batch_random, .cut = cut_draws);

// The largest integer up to which the dtype holds every integer.
static int64_t exact_limit(rush_dtype dtype) {
    int digits = dtype == RUSH_FLOAT64 ? 53 : dtype == RUSH_FLOAT32 ? 24 : dtype == RUSH_FLOAT16 ? 11 : 8;
    return rush_is_float(dtype)  ? (int64_t)1 << digits
           : dtype == RUSH_INT64 ? INT64_MAX
                                 : (int64_t)rush_dtypes[dtype].highest;
}

static bool integers_shape(const rush_call *c) {
    const integers_attrs *a = c->attrs;
    const rush_dtype_info *info = &rush_dtypes[c->in[0]->dtype];
    int64_t last = a->to == RUSH_NONE ? exact_limit(c->in[0]->dtype) : a->to - 1;
    return RUSH_REQUIRE(a->from <= last,
                        "the range from %" PRId64 " to %" PRId64 " is empty: 'from' must be less than 'to'", a->from,
                        last + 1) &&
           RUSH_REQUIRE((double)a->from >= info->lowest && (double)last <= info->highest,
                        "the range from %" PRId64 " to %" PRId64 " is out of bounds for %s", a->from, last + 1,
                        info->name) &&
           like_input(c);
}
static void integers_run(const rush_call *c) {
    const integers_attrs *a = c->attrs;
    rush_tensor *x = workspace(c, RUSH_INT64);
    if (!x) return;
    uint64_t end = a->to == RUSH_NONE ? (uint64_t)exact_limit(c->out[0]->dtype) + 1 : (uint64_t)a->to;
    uint64_t range = end - (uint64_t)a->from;
    bool all_of_int32 = a->to == RUSH_NONE && range == (uint64_t)INT32_MAX + 1;  // a power of two, so one word is fair
    rush_integers_args args = {.out = rush_write(x),
                               .from = a->from,
                               .range = (int64_t)range,
                               .is_wide = rush_is_wide_range(range) && !all_of_int32};
    rush_launch_draws(a->generator, &rush_kernel_draw_integers, RUSH_INT64, &args, x->numel);
    rush_copy_data(c->out[0], x);
}
RUSH_OP(integers, "random(Tensor input, int from, int? to, *, Generator? generator=None) [mutator]",
        .shape = integers_shape, .models = RUSH_IN(0), .run = integers_run, .works_inplace = true, .launches = true,
        .random = true, .batch = rush_batch_random, .cut = cut_draws);

static rush_tensor *integers_below(const rush_call *c) {
    const integers_below_attrs *a = c->attrs;
    return rush_integers_with_(c->in[0], 0, a->to, a->generator);
}
RUSH_OP(integers_below, "random(Tensor input, int? to=None, *, Generator? generator=None) [mutator]",
        .compose = integers_below, .works_inplace = true);

static bool randperm_shape(const rush_call *c) {
    const randperm_attrs *a = c->attrs;
    rush_dtype dtype = rush_dtype_or(a->dtype, RUSH_INT64);
    return RUSH_REQUIRE(a->n >= 0, "n must be non-negative, not %" PRId64, a->n) &&
           rush_give(c, rush_new(RUSH_INTS(a->n), NULL, dtype)) &&
           RUSH_REQUIRE(a->n - 1 <= exact_limit(dtype), "%s can't hold every integer below %" PRId64,
                        rush_dtypes[dtype].name, a->n);
}
static void randperm_run(const rush_call *c) {
    rush_tensor *x = workspace(c, RUSH_INT64);
    if (!x) return;
    rush_launch_draws(((const randperm_attrs *)c->attrs)->generator, &rush_kernel_draw_permutation, RUSH_INT64,
                      &(rush_integers_args){.out = rush_write(x)}, x->numel);
    rush_copy_data(c->out[0], x);
}
RUSH_OP(randperm, "randperm(int n, *, Generator? generator=None, Dtype? dtype=None) [factory]", .shape = randperm_shape,
        .run = randperm_run, .launches = true, .random = true, .batch = rush_batch_random);

// ---- Categories

static bool multinomial_shape(const rush_call *c) {
    const multinomial_attrs *a = c->attrs;
    const rush_tensor *p = c->in[0];
    return RUSH_REQUIRE(rush_is_float(p->dtype) && (p->ndim == 1 || p->ndim == 2),
                        "the weights must be a floating point vector or matrix, not %s %s", RUSH_DTYPE(p),
                        RUSH_SHAPE(p)) &&
           RUSH_REQUIRE(a->num_samples > 0 && (a->replacement || a->num_samples <= rush_size(p, -1)),
                        "can't draw %" PRId64 " samples from %" PRId64 " categories%s", a->num_samples,
                        rush_size(p, -1), a->replacement ? "" : " without replacement") &&
           rush_give(c, rush_new(p->ndim == 1 ? RUSH_INTS(a->num_samples) : RUSH_INTS(p->shape[0], a->num_samples),
                                 NULL, RUSH_INT64));
}

// `first` is the number of the first of these rows.
static void name_bad_weights(const double *p, int64_t rows, int64_t length, int64_t first) {
    for (int64_t row = 0; row < rows && !rush_pending(); row++, p += length) {
        bool has_weight = false;
        for (int64_t i = 0; i < length; i++) {
            (void)RUSH_REQUIRE(rush_is_weight(p[i]),
                               "the probability tensor holds %g; it must have no inf, nan or element < 0", p[i]);
            has_weight |= p[i] > 0;
        }
        (void)RUSH_REQUIRE(
            has_weight, "invalid multinomial distribution: the probabilities of row %" PRId64 " sum to 0", first + row);
    }
}

static bool multinomial_check(const rush_call *c) {
    rush_tensor *weights = c->in[0];
    const int64_t length = rush_size(weights, -1);
    if (!RUSH_REQUIRE(length, "invalid multinomial distribution: there are no categories")) return false;
    const int64_t rows = weights->numel / length, step = rush_larger(RUSH_PIECE / length, 1);
    for (int64_t first = 0; first < rows && !rush_pending(); first += step) {
        rush_scope scope = rush_open();
        const int64_t count = rush_smaller(step, rows - first);
        _Atomic bool alarm = false;
        const rush_weights_check_args args = {
            .weights = rush_packed_data(rush_piece(weights, weights->ndim - 2, first, step), RUSH_FLOAT64),
            .length = length,
            .alarm = &alarm};
        rush_launch(&rush_kernel_check_category_weights, RUSH_FLOAT64, &args, (rush_work){.items = count});
        if (alarm) name_bad_weights(args.weights, count, length, first);
        rush_leave(scope);
    }
    return !rush_pending();
}

static void multinomial_run(const rush_call *c) {
    const multinomial_attrs *a = c->attrs;
    const int64_t length = rush_size(c->in[0], -1);
    rush_categories_args args = {.out = rush_write(c->out[0]),
                                 .weights = rush_packed_data(c->in[0], RUSH_FLOAT64),
                                 .work = rush_workspace(length, 6 * sizeof(double)),
                                 .length = length,
                                 .samples = a->num_samples,
                                 .searches = a->replacement && a->num_samples > 1};
    rush_launch_draws(a->generator, &rush_kernel_draw_categories, RUSH_FLOAT64, &args, c->in[0]->numel / length);
}
RUSH_OP(multinomial, "multinomial(Tensor input, int num_samples, bool replacement=False, *, Generator? generator=None)",
        .shape = multinomial_shape, .check = multinomial_check, .run = multinomial_run, .launches = true,
        .random = true, .batch = rush_batch_random, .cut = rush_cut_rows);
