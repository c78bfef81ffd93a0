// Programs that parse but make no sense, such as those that tests/fuzz finds: running one is an error. And inputs that
// only C can give.
#include "check.h"
#include "export/program.h"

static void run_statements(const char *statements) {
    char text[500];
    snprintf(text, sizeof text, "input %%0 \"x\" float32[2, 3] requires_grad\n%s\noutput \"y\" %%1\n", statements);
    rush_program *p = rush_parse_program(text);
    if (CHECK(p)) rush_run_program(p, RUSH_LIST(rush_set_requires_grad(rush_ones(RUSH_INTS(2, 3)), true)));
    rush_program_free(p);
}

TEST(a_dtype_is_checked_before_it_is_narrowed) {
    CHECK_ERROR(run_statements("%1 = @restride(%0) [4294967303, 0, 3, 1]"), RUSH_RUNTIME_ERROR, "no such dtype");
}

TEST(nonsense_is_an_error) {
    static const char *const all[] = {
        "%1 = @restride(%0) [9, 800, 3, 1]",
        "%1 = @restride(%0) [9, -8, 3, 1]",
        "%1 = @while_loop(%0) { takes %2\nreturn (None)\n} { takes %3\nreturn (None)\n}",
        "%1, %2 = @func_grad(%0) { takes %3\nreturn (None)\n}",
        "%1 = @autograd_grad(None, None, None) [1, 1, 31]",
        "%1 = @getitem(%0, None) [4, 0, 0, 0]",
        "%1 = cat(None, %0, dim=0)",
    };
    for (int i = 0; i < RUSH_LENGTH(all); i++) {
        run_statements(all[i]);
        CHECK_THAT(rush_take_error().kind != RUSH_OK, "no error from %s", all[i]);
    }
}

static const char WITH_AN_INTEGER[] = "dim $0 \"n\" from 2 to 9\n"
                                      "input %0 \"n\" int[4 as $0]\n"
                                      "@in \"layer@0.\"\n"
                                      "@named(%0) \"aten.ones.default([a0])\" {\n"
                                      "  %1 = ones(size=[%0])\n"
                                      "  return (%1)\n"
                                      "}\n"
                                      "output \"y\" %1\n";

TEST(a_free_integer_is_a_number_or_a_tensor_within_its_range) {
    rush_program *p = rush_parse_program(WITH_AN_INTEGER);
    if (!CHECK(p)) return;
    CHECK(rush_item_int(rush_program_example(p, 0)) == 4);
    CHECK(rush_numel(rush_at(rush_run_program(p, RUSH_LIST(rush_integer(7))), 0)) == 7);
    rush_tensor *three = rush_full_with((rush_ints){0}, rush_integer(3), RUSH_INT64);
    CHECK(rush_numel(rush_at(rush_run_program(p, RUSH_LIST(three)), 0)) == 3);
    CHECK_ERROR(rush_run_program(p, RUSH_LIST(rush_integer(10))), RUSH_RUNTIME_ERROR, "from 2 to 9");
    CHECK_ERROR(rush_run_program(p, RUSH_LIST(rush_number(3))), RUSH_RUNTIME_ERROR, "must be an integer");
    rush_program_free(p);
}
