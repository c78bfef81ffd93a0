// The compiler's verifier refuses a plan that has been damaged in each of the ways that a faulty pass could.
#include "check.h"
#include "compile/passes/passes.h"
#include "compile/region.h"

// Two temporaries that are alive together, a sum of each, and a write to the input.
static rush_list program(rush_tensor *x) {
    rush_tensor *a = rush_cumsum(rush_sin(x), 0);
    rush_tensor *b = rush_cumsum(a, 0);
    rush_tensor *result = rush_mul(a, b);
    rush_copy_(x, rush_cumsum(result, 0));
    return rush_keep(RUSH_LIST(result));
}

static void check_refusal(void (*damage)(rush_plan *), rush_plan_form form, const char *complaint) {
    rush_tensor *x = DOUBLES(1, 2, 3);
    rush_graph_report *reports = NULL;
    rush_enter_region(0, &reports);
    rush_scope scope = rush_enter();
    rush_leave_with_all(scope, program(x));
    rush_leave_region();

    rush_heap scratch = {0};
    rush_verifier verifier = {.pass = "tested"};
    CHECK(rush_verify_plan(&verifier, reports->plan, form, &scratch));
    damage(reports->plan);
    CHECK_ERROR(rush_verify_plan(&verifier, reports->plan, form, &scratch), RUSH_RUNTIME_ERROR, complaint);
    rush_free_heap(&scratch);
    rush_free_reports(reports);
    rush_reset_compiler();
}

static void shift_result(rush_plan *plan) { plan->nodes[1].out->offset += 8; }
TEST(an_operand_outside_its_buffer) {
    check_refusal(shift_result, RUSH_HAS_NODES, "pass tested, cumsum reaches outside");
}

static void kill_first_node(rush_plan *plan) { plan->nodes[0].dead = true; }
TEST(a_live_node_dropped) { check_refusal(kill_first_node, RUSH_HAS_NODES, "%1 is read before it is written"); }

static void swap_stages(rush_plan *plan) {
    const rush_stage first = plan->stages[0];
    plan->stages[0] = plan->stages[1];
    plan->stages[1] = first;
}
TEST(stages_out_of_order) { check_refusal(swap_stages, RUSH_HAS_STAGES, "cumsum uses %1 out of turn"); }

static void drop_last_stage(rush_plan *plan) { plan->n_stages--; }
TEST(a_node_left_out) { check_refusal(drop_last_stage, RUSH_HAS_STAGES, "is in no stage"); }

static void run_two_together(rush_plan *plan) { plan->stages[0].n_parallel = 1; }
TEST(dependent_stages_in_parallel) { check_refusal(run_two_together, RUSH_HAS_GROUPS, "both use %1"); }

static void write_input_early(rush_plan *plan) {
    plan->timing.policy = RUSH_OVERLAP_IN_STEP;
    plan->stages[plan->n_stages - 1].calls_needed = plan->n_calls;
}
TEST(an_input_written_early) { check_refusal(write_input_early, RUSH_HAS_GROUPS, "may use %0 too early"); }

static void share_a_place(rush_plan *plan) { plan->buffers[3].arena_offset = plan->buffers[2].arena_offset; }
TEST(temporaries_that_overlap) { check_refusal(share_a_place, RUSH_HAS_ARENA, "%2 and %3 overlap"); }
