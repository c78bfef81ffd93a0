// Compiled code against eager code: every op, fused groups of every geometry, replays, threads, and failed allocations.
#include "compile/tracing/trace.h"
#include "op_cases.h"
#include "call/common.h"

static rush_list value_and_gradients(rush_list inputs, void *context) {
    const op_case *c = context;
    rush_tensor *in[CASE_INPUTS] = {NULL}, *results[CASE_INPUTS + 1];
    for (int i = 0; i < inputs.count; i++) in[i] = rush_scale(inputs.items[i], 0.99);  // so the op's inputs are pending
    rush_tensor *value = run_case(c, in);
    rush_list grads = c->differentiable ? rush_gradients(RUSH_LIST(rush_sum(rush_square(value))), (rush_list){0},
                                                         inputs, RUSH_MATERIALIZE_GRADS)
                                        : (rush_list){0};
    results[0] = rush_detach(value);
    for (int i = 0; i < grads.count; i++) results[i + 1] = grads.items[i];
    return rush_keep((rush_list){results, grads.count + 1});
}

static void check_lists(const char *name, rush_list actual, rush_list expected, double tolerance) {
    CHECK_THAT(actual.count == expected.count, "%s: %s", name, rush_take_error().message);
    for (int i = 0; i < actual.count; i++) {
        rush_tensor *a = actual.items[i], *e = expected.items[i];
        CHECK_THAT(difference(a, e) <= tolerance && rush_same_strides(a, e->strides), "%s: result %d differs by %g",
                   name, i, difference(a, e));
    }
}

static void check_compiled(const char *name, rush_function *f, void *context, rush_list inputs, double tolerance) {
    rush_scope scope = rush_enter();
    rush_compiled *compiled = rush_compile(f, context, 0);
    rush_list expected = f(inputs, context);
    for (int run = 0; run < 2; run++) check_lists(name, rush_call_compiled(compiled, inputs), expected, tolerance);
    rush_compiled_free(compiled);
    rush_leave(scope);
}

// Each second run is then on a worker, as early as it can be.
static void overlap_in_step(bool on) {
    rush_reset_compiler(), rush_set_num_threads(3);
    putenv(on ? "RUSHLIGHT_OVERLAP=sync" : "RUSHLIGHT_OVERLAP=off");
}

TEST(every_op_gives_eagers_values_and_gradients) {
    overlap_in_step(true);
    for (const op_case *c = op_cases; c->text; c++) {
        rush_tensor *inputs[CASE_INPUTS];
        if (strstr(c->text, "empty")) continue;
        int count = make_inputs(c, RUSH_FLOAT64, inputs);
        check_compiled(c->text, value_and_gradients, (void *)c, (rush_list){inputs, count}, 1e-13);
    }
    overlap_in_step(false);
}

// Broadcast rows and columns, a transposed operand, a mask, and every kind of fused reduction.
static rush_list fuse_everything(rush_list inputs, void *context) {
    rush_tensor *x = inputs.items[0], *turned = rush_matrix_transpose(inputs.items[1]);
    rush_tensor *row = rush_slice(x, -2, 0, 1), *column = rush_slice(x, -1, 0, 1);
    rush_tensor *y = rush_tanh(rush_add(rush_mul(x, row), column)), *z = rush_mul(y, turned);
    return rush_keep(RUSH_LIST(rush_gt(y, rush_number(0.1)), rush_mean_along(y, -1, false),
                               rush_mean_along(z, 0, false), rush_mean(z), rush_amax_with(z, RUSH_INTS(-1, -2), false),
                               rush_mean_with(y, RUSH_INTS(0, 1), false, RUSH_AUTO)));
}

static rush_list two_layers(rush_list inputs, void *context) {
    rush_tensor *x = inputs.items[0], *w = inputs.items[1], *h = rush_linear(x, w, rush_select(rush_t(w), 0, 0));
    return rush_keep(
        RUSH_LIST(rush_add(rush_relu(rush_matmul(rush_tanh(h), w)), x), rush_mul(h, rush_select(h, 0, 0))));
}

TEST_ON_EACH_ISA(groups_of_any_geometry) {
    static const int64_t sizes[] = {1, 3, 16, 65, 300, 4100};
    for (int i = 0; i < 6 * 6; i++) {
        int64_t m = sizes[i / 6], n = sizes[i % 6];
        if (m * n > 300000) continue;
        rush_dtype dtype = i % 2 ? RUSH_FLOAT32 : RUSH_FLOAT64;
        check_compiled("groups", fuse_everything, NULL,
                       RUSH_LIST(random_normal(RUSH_INTS(2, m, n), dtype), random_normal(RUSH_INTS(2, n, m), dtype)),
                       1e-5);
        check_compiled(
            "epilogues", two_layers, NULL,
            RUSH_LIST(random_normal(RUSH_INTS(m, 600), dtype), random_normal(RUSH_INTS(n % 1000, 600), dtype)), 0);
    }
    rush_reset_compiler();
}

static rush_list wasteful(rush_list inputs, void *context) {
    rush_tensor *x = inputs.items[0];
    rush_scope scope = rush_enter();
    rush_exp(x);
    rush_tensor *a = rush_sin(x);
    rush_tensor *b = rush_sin(x);
    rush_tensor *h = rush_linear(rush_mul(a, b), x, NULL);
    rush_tensor *total = rush_leave_with(scope, rush_sum(rush_neg(rush_softmax(rush_relu(h), 1))));
    rush_graph_break();
    return rush_keep(RUSH_LIST(rush_neg(total)));
}

TEST(explain_shows_what_was_dropped_and_fused) {
    const char *text = rush_explain(wasteful, NULL, RUSH_LIST(rush_ones(RUSH_INTS(128, 128))));
    CHECK_THAT(
        strstr(text, "\n  sin mul: float32 [128, 128], loads 1, stores 1\n  addmm, then relu: float32 [128, 128]") &&
            strstr(text, "Break: a call of graph_break") && strstr(text, "Graph 2: 1 ops") && !strstr(text, "exp") &&
            strstr(text, "sin_value(x0)"),
        "%s", text);
    rush_reset_compiler();
}

// ---- Replays

typedef struct {
    rush_tensor *weight;
    rush_optim *optim;
    int calls;
} learner;

static learner new_learner(void) {
    rush_tensor *weight = rush_set_requires_grad(rush_full(RUSH_INTS(3, 5), rush_number(0.1)), true);
    return (learner){weight, rush_adam(RUSH_LIST(weight), rush_adam_defaults())};
}

static rush_list learn(rush_list inputs, void *context) {
    learner *l = context;
    rush_tensor *loss = rush_cross_entropy(rush_linear(rush_at(inputs, 0), l->weight, NULL), rush_at(inputs, 1));
    rush_zero_grad(l->optim);
    rush_backward(loss);
    rush_step(l->optim);
    l->calls++;
    return rush_keep(RUSH_LIST(rush_detach(loss)));
}

TEST(a_static_step_replays_with_new_data_and_learning_rates) {
    learner eager = new_learner(), replayed = new_learner();
    rush_compiled *step = rush_compile(learn, &replayed, RUSH_STATIC);
    for (int i = 0; i < 10; i++) {
        rush_list batch = RUSH_LIST(random_normal(RUSH_INTS(2, 5), RUSH_FLOAT32), LONGS(i % 3, 1));
        rush_set_lr(eager.optim, 0.1 / (i + 1)), rush_set_lr(replayed.optim, 0.1 / (i + 1));
        check_lists("the loss", rush_call_compiled(step, batch), learn(batch, &eager), 1e-6);
    }
    CHECK(replayed.calls == 3);
    CHECK_ERROR(rush_call_compiled(step, RUSH_LIST(rush_ones(RUSH_INTS(2, 5)), LONGS(0, 3))), RUSH_INDEX_ERROR,
                "target 3");
    CHECK_CLOSE(replayed.weight, eager.weight, 1e-6);
    CHECK_CLOSE(rush_get_grad(replayed.weight), rush_get_grad(eager.weight), 1e-6);
    rush_compiled_free(step), rush_optim_free(eager.optim), rush_optim_free(replayed.optim);
    rush_reset_compiler();
}

// ---- Threads

static void *read_shared(void *shared) {
    bool right = true;
    for (int i = 0; i < 300; i++) {
        rush_scope scope = rush_enter();
        rush_begin_compiled();
        right &= rush_item(rush_sum(rush_add(rush_mul(shared, rush_integer(i)), shared))) == 100 * (i + 1);
        right &= rush_end_compiled() && rush_leave(scope);
    }
    CHECK(right);
    return NULL;
}

TEST(threads_share_a_tensor_that_is_pending_in_another_trace) {
    if (!REQUIRES(has_threads())) return;
    rush_begin_compiled();
    rush_tensor *shared = rush_add(rush_zeros(RUSH_INTS(100)), rush_integer(1));
    run_on_threads(3, read_shared, shared, 0);
    rush_end_compiled();
    rush_reset_compiler();
}

// Its products are large enough to share out, and every fifth step ends early.
static void *train_wide(void *result) {
    rush_scope outer = rush_enter();
    rush_tensor *x = rush_sin(rush_reshape(rush_cumsum(rush_ones(RUSH_INTS(300 * 64)), 0), RUSH_INTS(300, 64)));
    rush_tensor *w = rush_set_requires_grad(rush_scale(rush_narrow(x, 0, 0, 64), 0.1), true);
    rush_optim *optim = rush_adam(RUSH_LIST(w), rush_adam_defaults());
    for (int i = 0; i < 20; i++) {
        rush_begin_compiled();
        rush_scope scope = rush_enter();
        rush_zero_grad(optim);
        rush_backward(rush_mean(rush_square(rush_linear(rush_tanh(rush_linear(x, w, NULL)), w, NULL))));
        if (i % 5 != 4) rush_step(optim);
        rush_leave(scope);
        rush_end_compiled();
    }
    *(rush_tensor **)result = rush_retain(rush_detach(w));
    rush_optim_free(optim);
    CHECK(rush_leave(outer));
    return NULL;
}

TEST(threads_take_turns_with_the_worker_that_overlaps) {
    if (!REQUIRES(has_threads())) return;
    rush_tensor *expected, *actual[3];
    overlap_in_step(false);
    train_wide(&expected);
    overlap_in_step(true);
    run_on_threads(RUSH_LENGTH(actual), train_wide, actual, sizeof *actual);
    for (int i = 0; i < RUSH_LENGTH(actual); i++) {
        CHECK_EQUAL(actual[i], expected);
        rush_release(actual[i]);
    }
    // Without its waits, which would hide a race from ThreadSanitizer.
    rush_reset_compiler(), putenv("RUSHLIGHT_OVERLAP=");
    for (int i = 0; i < 3; i++) {
        train_wide(actual);
        CHECK_EQUAL(actual[0], expected);
        rush_release(actual[0]);
    }
    rush_release(expected);
    overlap_in_step(false);
}

// ---- Whether to overlap, with made-up times in microseconds

// The share of calls that overlap, over twenty seconds.
static double share_overlapped(int tracing, int running, int gap, int overlapped) {
    rush_overlap_timing timing = {0};
    int64_t calls = 0, chosen = 0;
    for (int64_t now = 1; now < INT64_C(20000000000); calls++) {
        const bool overlaps = rush_wants_overlap(&timing);
        const int64_t ended = now + 1000 * (overlaps ? overlapped : tracing + running);
        rush_note_timing(&timing, overlaps, now, now + 1000 * tracing, ended);
        now = ended + 1000 * gap, chosen += overlaps;
    }
    return (double)chosen / (double)calls;
}

TEST(overlap_is_kept_only_where_it_pays) {
    CHECK(share_overlapped(15, 35, 1, 38) > 0.98);
    CHECK(share_overlapped(300, 20000, 1, 20100) > 0.8);
    CHECK(share_overlapped(15, 35, 1, 100) < 0.02);    // it loses
    CHECK(share_overlapped(15, 35, 1, 4000) < 0.001);  // the worker has no core
    CHECK(share_overlapped(15, 35, 900, 38) == 0);     // a core would spin for a gain of 1%
    CHECK(share_overlapped(3, 2, 1, 4) == 0);
}

// ---- Faults

static void train_compiled(unsigned flags) {
    learner l = new_learner();
    rush_compiled *step = rush_compile(learn, &l, flags);
    rush_list batch = RUSH_LIST(rush_ones(RUSH_INTS(2, 5)), LONGS(0, 1));
    for (int i = 0; i < 5; i++) rush_call_compiled(step, batch);
    rush_compiled_free(step), rush_optim_free(l.optim);
}

// The second trace follows the first for long, and then goes further. Each ends with a chain of copies.
static void outgrow_a_plan(void) {
    for (int length = 30; length <= 120; length += 90) {
        if (!rush_begin_compiled()) return;
        rush_scope scope = rush_enter();
        rush_tensor *x = rush_ones(RUSH_INTS(2, 3));
        for (int i = 0; i < length; i++) x = rush_neg(x);
        rush_leave_with(scope, rush_contiguous(rush_t(rush_cat(RUSH_LIST(x, x)))));
        rush_end_compiled();
    }
}

TEST(each_failed_allocation_is_an_error_that_leaks_nothing) {
    putenv("RUSHLIGHT_JIT=off");
    for (int way = 0; way < 4; way++) {
        overlap_in_step(way == 3);
        for (int64_t n = 1, faulted = true; faulted; n++) {
            int64_t live = rush_live_blocks;
            rush_scope scope = rush_enter();
            rush_allocations_until_fault = n;
            if (way == 2) outgrow_a_plan();
            else train_compiled(way == 1 ? RUSH_STATIC : 0);
            faulted = rush_allocations_until_fault <= 0;
            rush_allocations_until_fault = 0;
            rush_leave(scope);
            rush_error error = rush_take_error();
            if (faulted && !error.kind) error.kind = RUSH_OUT_OF_MEMORY;  // it went on without overlap, or call by call
            CHECK_THAT(error.kind == (faulted ? RUSH_OUT_OF_MEMORY : RUSH_OK), "allocation %" PRId64 ": %s", n,
                       error.message);
            CHECK(rush_flush(NULL) && !rush_has_key(RUSH_KEY_DEFER) && !rush_has_key(RUSH_KEY_SEAL) &&
                  !rush_is_compiling());
            rush_reset_compiler();
            if (!CHECK_THAT(rush_live_blocks == live, "a leak when allocation %" PRId64 " fails, in way %d", n, way))
                return;
        }
    }
}
