// Rolled loops from C: their results, and each allocation failing in turn.
#include "check.h"
#include "compile/rolling/rolling.h"
#include "compile/tracing/trace.h"

static rush_list advance(rush_list in, void *weight) {
    rush_tensor *state = rush_tanh(rush_add(rush_mul(in.items[0], weight), in.items[1]));
    return rush_keep(RUSH_LIST(state, in.items[0]));
}

static rush_tensor *slope_of_scan(unsigned flags) {
    rush_tensor *weight = rush_set_requires_grad(DOUBLES(0.5, -0.25), true);
    rush_tensor *xs = rush_mul(rush_ones(RUSH_INTS(16, 2)), weight);
    const rush_callable f = {.f = advance, .context = weight};
    rush_tensor *loss = rush_sum(rush_at(rush_rolled_scan("scan", &f, RUSH_LIST(weight), RUSH_LIST(xs)), 1));
    return rush_at(rush_gradients(RUSH_LIST(loss), (rush_list){0}, RUSH_LIST(weight), flags), 0);
}

static rush_tensor *compiled_slope(unsigned flags) {
    if (!rush_begin_compiled()) return NULL;
    const rush_scope scope = rush_enter();
    rush_tensor *slope = rush_leave_with(scope, slope_of_scan(flags));
    rush_end_compiled();
    return slope;
}

TEST(a_rolled_scan_has_the_gradient_of_an_unrolled_one) {
    CHECK_CLOSE(compiled_slope(0), slope_of_scan(0), 1e-12);
    CHECK_CLOSE(compiled_slope(RUSH_CREATE_GRAPH), slope_of_scan(0), 1e-12);
    rush_reset_compiler();
}

TEST(a_rolled_scan_survives_each_failed_allocation) {
    for (unsigned flags = 0; flags <= RUSH_CREATE_GRAPH; flags += RUSH_CREATE_GRAPH) {
        for (int64_t n = 1, faulted = true; faulted; n++) {
            const int64_t live = rush_live_blocks;
            const rush_scope scope = rush_enter();
            rush_allocations_until_fault = n;
            compiled_slope(flags);
            faulted = rush_allocations_until_fault <= 0;
            rush_allocations_until_fault = 0;
            rush_leave(scope);
            const rush_error error = rush_take_error();  // there is none if the trace could run call by call
            CHECK_THAT(!error.kind || (faulted && error.kind == RUSH_OUT_OF_MEMORY), "%" PRId64 ": %s", n,
                       error.message);
            CHECK(rush_flush(NULL) && !rush_thread.dispatch.keys && rush_is_grad_enabled());
            rush_reset_compiler();
            if (!CHECK_THAT(rush_live_blocks == live, "a leak when allocation %" PRId64 " fails", n)) return;
        }
    }
}
