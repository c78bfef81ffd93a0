// The pool, and using the library from several threads.
#include "base/pool.h"
#include "check.h"
#include "export/program.h"

static void count_visits(const void *context, int64_t begin, int64_t end, void *scratch) {
    memset(scratch, (int)begin, 100);
    for (int64_t i = begin; i < end; i++) ((int *)context)[i] += ((unsigned char *)scratch)[99] == (unsigned char)begin;
}

TEST(each_item_runs_once_with_private_scratch) {
    static int visits[1000];
    for (int round = 1; round <= 2000; round++) {
        rush_set_num_threads(1 + round % 7);
        rush_parallel(1 + round % 1000, RUSH_GRAIN / (1 + round % 50), 100, count_visits, visits);
    }
    for (int i = 0; i < 1000; i++) CHECK(visits[i] == 2 * (1000 - i));
    rush_set_num_threads(3);
}

enum { STEPS = 100, ITEMS = 60 };

// Some steps have no job, some one that can't be cut, and some a second that needs the first.
static void visit_in_step(const void *context, int index) {
    int *visits = (int *)context + index * ITEMS;
    for (int job = 0; job < index % 3; job++) {
        rush_parallel(ITEMS, index % 5 ? RUSH_GRAIN / (index % 5 * 5) : 1, 100, count_visits, visits);
        for (int i = 0; i < ITEMS; i++) CHECK(visits[i] == job + 1);
    }
}

TEST(steps_that_run_together_each_see_their_job_done) {
    for (int round = 0; round < 60; round++) {
        int visits[STEPS * ITEMS] = {0};
        rush_set_num_threads(1 + round % 7);
        rush_run_together(STEPS, visit_in_step, visits);
        for (int i = 0; i < STEPS * ITEMS; i++) CHECK(visits[i] == i / ITEMS % 3);
    }
    rush_set_num_threads(3);
}

// A little of everything that is shared out, as one vector.
static rush_tensor *mixed_work(void) {
    rush_generator *g = rush_generator_new();
    rush_tensor *x = rush_randn_with(RUSH_INTS(1100, 50), g, RUSH_AUTO),
                *w = rush_set_requires_grad(rush_randn_with(RUSH_INTS(50, 50), g, RUSH_AUTO), true);
    rush_generator_free(g);
    rush_tensor *y =
        rush_layer_norm(rush_tanh(rush_linear(x, w, rush_select(w, 0, 0))), RUSH_INTS(50), rush_select(w, 0, 1), NULL);
    rush_backward(rush_sum(rush_square(rush_softmax(y, 1))));
    return rush_cat(RUSH_LIST(rush_flatten(rush_detach(y)), rush_flatten(rush_get_grad(w))));
}

TEST_ON_EACH_ISA(results_do_not_depend_on_the_number_of_threads) {
    rush_tensor *expected = mixed_work();
    for (int threads = 1; threads <= 9; threads += 4) {
        rush_set_num_threads(threads);
        CHECK_EQUAL(mixed_work(), expected);
    }
    rush_set_num_threads(3);
}

static void *train_shared_leaf(void *leaf) {
    CHECK(rush_is_grad_enabled() && !rush_failed());
    for (int i = 0; i < 50; i++) {
        rush_scope scope = rush_enter();
        rush_backward(rush_sum(rush_mul(rush_flatten(leaf), rush_number(2))));
        rush_leave(scope);
    }
    rush_ones(RUSH_INTS(3));  // in no scope: the thread's exit releases it
    return NULL;
}

TEST(threads_share_a_leaf_but_not_modes_or_errors) {
    if (!REQUIRES(has_threads())) return;
    rush_tensor *leaf = rush_set_requires_grad(rush_zeros(RUSH_INTS(200, 200)), true);
    rush_set_grad_enabled(false);
    rush_item(leaf);
    run_on_threads(4, train_shared_leaf, leaf, 0);
    CHECK_ERROR(rush_set_grad_enabled(true), RUSH_RUNTIME_ERROR, "40000 elements");
    CHECK_EQUAL(rush_get_grad(leaf), rush_full_like(leaf, rush_number(400)));
}

typedef struct {
    rush_program *program;
    rush_tensor *weight;
} shared_model;

static void *train_shared(void *context) {
    const shared_model *model = context;
    for (int i = 0; i < 150; i++) {
        rush_scope scope = rush_enter();
        rush_begin_compiled();
        rush_backward(rush_at(rush_run_program(model->program, RUSH_LIST(rush_t(model->weight))), 0));
        rush_end_compiled();
        if (i % 40 == 0) rush_reset_compiler(), rush_empty_cache();
        CHECK(rush_leave(scope));
    }
    return NULL;
}

TEST(threads_train_through_one_compiled_program) {
    if (!REQUIRES(has_threads())) return;
    shared_model model = {
        rush_parse_program("input %0 \"w\" float32[4, 4]\n%1 = mul(%0, 2)\n%2 = sum(%1)\noutput \"y\" %2\n"),
        rush_set_requires_grad(rush_ones(RUSH_INTS(4, 4)), true)};
    run_on_threads(3, train_shared, &model, 0);
    CHECK_EQUAL(rush_get_grad(model.weight), rush_full_like(model.weight, rush_integer(3 * 150 * 2)));
    rush_program_free(model.program);
    rush_reset_compiler();
}
