// rush_infer: a Program that is run again and again.
#include "check.h"
#include "export/program.h"

// Its parameter starts as ones, and its buffer as zeros.
static rush_program *program_of(const char *statements) {
    char text[600];
    snprintf(
        text, sizeof text,
        "dim $0 \"n\" from 1 to 99\nparameter %%0 \"w\" float64[2] requires_grad\nbuffer %%1 \"total\" float64[2]\n"
        "input %%2 \"x\" float64[1 as $0, 2]\n%s\n",
        statements);
    rush_program *p = rush_parse_program(text);
    int count;
    rush_placeholder *state = rush_placeholders(p, &count);
    state[0].tensor = rush_keep_tensor(p, rush_set_requires_grad(DOUBLES(1, 1), true));
    state[1].tensor = rush_keep_tensor(p, DOUBLES(0, 0));
    return p;
}

static rush_tensor *infer(rush_program *p, int64_t rows, double value) {
    rush_tensor *x = rush_mul(rush_ones_with(RUSH_INTS(rows, 2), RUSH_FLOAT64), rush_number(value));
    return rush_at(rush_infer(p, RUSH_LIST(x)), 0);
}

static const char RUNNING_TOTAL[] = "%3 = mul(%2, %0)\n%4 = sum(%3, dim=[0])\n%5 = add(%1, %4) into %1\n"
                                    "%6 = neg(%1)\noutput \"y\" %6";

static int products;
static void count_products(const rush_op *op) { products += op == &rush_op_mul; }

TEST(state_lasts_and_later_calls_make_no_op_calls) {
    rush_program *p = program_of(RUNNING_TOTAL);
    rush_tensor *x = rush_ones_with(RUSH_INTS(1, 2), RUSH_FLOAT64), *results[8];
    rush_observe_op = count_products;
    for (int i = 0; i < RUSH_LENGTH(results); i++) results[i] = rush_at(rush_infer(p, RUSH_LIST(rush_clone(x))), 0);
    rush_observe_op = NULL;
    CHECK(products == 2 && rush_is_grad_enabled());
    for (int i = 0; i < RUSH_LENGTH(results); i++) {
        CHECK(!rush_requires_grad(results[i]));
        CHECK_EQUAL(results[i], DOUBLES(-1 - i, -1 - i));
    }
    rush_program_free(p);
    rush_reset_compiler();
}

TEST(replays_follow_shapes_and_changes_to_the_state) {
    rush_program *p = program_of(RUNNING_TOTAL);
    double total = 0;
    for (int i = 0; i < 60; i++) {
        const int rows = i % 2 ? 1 : 1 + i % 40;
        total += rows * i;
        CHECK_EQUAL(infer(p, rows, i), DOUBLES(-total, -total));
    }
    rush_zero_(rush_program_tensor(p, "total"));
    rush_mul_(rush_detach(rush_program_tensor(p, "w")), DOUBLES(2, 3));
    CHECK_EQUAL(infer(p, 1, 1), DOUBLES(-2, -3));
    rush_tensor *old = rush_detach(rush_program_tensor(p, "w"));
    rush_set_data(rush_program_tensor(p, "w"), DOUBLES(10, 20));
    CHECK_EQUAL(infer(p, 1, 1), DOUBLES(-12, -23));
    CHECK_EQUAL(old, DOUBLES(2, 3));
    CHECK_ERROR(infer(p, 100, 1), RUSH_RUNTIME_ERROR, "must be from 1 to 99");
    CHECK_EQUAL(infer(p, 1, 0), DOUBLES(-12, -23));
    rush_program_free(p);
    rush_reset_compiler();
}

TEST(a_branch_on_data_is_taken_afresh) {
    rush_program *p = program_of("%3 = sum(%2)\n%4 = gt(%3, 0)\n%7 = @cond(%4) {\n%5 = mul(%0, 2)\nreturn (%5)\n} {\n"
                                 "%6 = neg(%0)\nreturn (%6)\n}\noutput \"y\" %7");
    for (int i = 0; i < 12; i++) CHECK_EQUAL(infer(p, 1, 7 - i), i < 7 ? DOUBLES(2, 2) : DOUBLES(-1, -1));
    rush_program_free(p);
    rush_reset_compiler();
}

TEST(a_program_that_differentiates_gets_its_graph) {
    rush_program *p = program_of("%3 = mul(%2, %0)\n%4 = sum(%3)\n%5 = @autograd_grad(%4, %0) [1, 0, 3]\n"
                                 "%6 = mul(%5, %0)\noutput \"y\" %6");
    rush_program *plain = program_of(RUNNING_TOTAL);
    CHECK(rush_program_differentiates(p) && !rush_program_differentiates(plain));
    for (int i = 0; i < 5; i++) {
        rush_tensor *y = infer(p, 3, i);
        CHECK(!rush_requires_grad(y));
        CHECK_EQUAL(y, DOUBLES(3 * i, 3 * i));
    }
    CHECK_ERROR(rush_infer(NULL, (rush_list){0}), RUSH_VALUE_ERROR, "the Program is NULL");
    rush_program_free(plain);
    rush_program_free(p);
    rush_reset_compiler();
}
