// Taking each path through a stretch of the step, and cutting the trace where paths part.
#include "emit/control.h"

enum { MOST_PATHS = 4096 };

typedef struct {
    bool answer, is_second;
    int jump;  // the call that leads to the second answer
} fork_point;

// The paths through one stretch, taken depth first.
typedef struct rush_paths {
    rush_buffer forks;  // those on the current path
    int n_passed;       // of them, in this run. Until it is all, the run repeats an earlier one, in silence
    int status;         // that the path returns if an error ends it
} rush_paths;

static _Thread_local rush_emitter *emitter;

rush_emitter *rush_current_emitter(void) { return emitter; }

// ---- Cutting the trace

static void print_plan(rush_emitter *e, const rush_plan *plan) {
    const rush_dispatch_state outer = rush_thread.dispatch;
    const char *op_name = rush_thread.op_name;
    rush_thread.dispatch = (rush_dispatch_state){0};
    rush_thread.op_name = NULL;
    rush_print_stages(e, plan);
    rush_thread.op_name = op_name;
    rush_thread.dispatch = outer;
}

void rush_print_trace(rush_emitter *e) {
    rush_thread_trace *trace = rush_thread.trace;
    const int first_call = rush_c_next_call(e);
    const size_t first_number = e->script.called_numbers;
    rush_scope scope = rush_open();
    rush_lock_trace(trace);
    (void)RUSH_CHECK(trace->flushes == e->flushes, RUSH_OUT_OF_MEMORY,
                     "the Program could not be planned: memory ran out, or another thread ran its calls");
    rush_plan *plan = trace->nodes && !e->script.silence && !rush_pending() ? rush_plan_trace(trace) : NULL;
    if (!rush_pending()) rush_place_buffers(e, trace, plan);
    rush_discard_trace(trace);
    e->flushes = trace->flushes;
    rush_unlock_trace(trace);
    rush_hide_placed_values(e);
    if (plan) {
        print_plan(e, plan);
        rush_drop_plan(plan);
    }
    if (!rush_leave(scope)) rush_c_take_back(e, first_call, first_number);
}

// ---- Paths

void rush_set_path_status(rush_emitter *e, int status) { e->paths->status = status; }

bool rush_is_seal_refusal(void) { return rush_thread.error == RUSH_UNREPEATABLE; }

// Or else the error is emit's own.
static bool is_the_models_error(void) {
    return rush_thread.error != RUSH_NOT_IMPLEMENTED && rush_thread.error != RUSH_OUT_OF_MEMORY &&
           !rush_is_seal_refusal();
}

static int print_return(rush_emitter *e, int status) {
    rush_c_say(e, "    return %d;\n", status);
    return rush_c_call(e);
}

int rush_c_jump(rush_emitter *e) { return print_return(e, 1); }

// Returns whether the path reached the stretch's end.
static bool take_path(rush_emitter *e, void (*stretch)(void *context), void *context) {
    const int64_t top = e->top;
    const int silence = e->script.silence;
    e->stretch->start = e->placed.size;
    e->stretch->n_chosen = 0;
    e->paths->n_passed = 0;
    e->paths->status = RUSH_STATUS_REFUSED;
    e->script.silence += e->paths->forks.size > 0;
    rush_scope scope = rush_open();
    stretch(context);
    rush_leave(scope);
    if (rush_has_key(RUSH_KEY_SEAL)) rush_print_trace(e);
    rush_expire_places(e, e->stretch->start);
    e->top = top;
    e->script.silence = silence;
    if (!rush_pending() || !is_the_models_error()) return !rush_pending();
    if (e->paths->status == RUSH_STATUS_REFUSED) rush_keep_error(&e->refusal);
    else rush_take_error();
    print_return(e, e->paths->status);
    return false;
}

// Makes the last fork that has another answer give that. False if there is none.
static bool find_next_path(rush_paths *paths) {
    for (; paths->forks.size; paths->forks.size -= sizeof(fork_point)) {
        fork_point *last = &RUSH_ITEMS(paths->forks, fork_point)[RUSH_COUNT(paths->forks, fork_point) - 1];
        if (last->is_second) continue;
        last->is_second = true;
        last->answer = !last->answer;
        return true;
    }
    return false;
}

// In silence, only the first path is taken.
bool rush_explore(rush_emitter *e, void (*stretch)(void *context), void *context) {
    rush_emitter *outer_emitter = emitter;
    rush_paths *outer = e->paths;
    rush_stretch_places *outer_places = e->stretch;
    rush_paths paths = {0};
    rush_stretch_places places = {0};
    rush_buffer exits = {0};
    bool any_ends = false;
    emitter = e;
    e->paths = &paths;
    e->stretch = &places;
    for (int count = 1; !rush_pending(); count++) {
        const bool ends = take_path(e, stretch, context);
        any_ends |= ends;
        if (e->script.silence || !find_next_path(&paths)) break;
        if (ends) rush_buffer_append(&exits, &(int){rush_c_jump(e)}, sizeof(int));
        (void)RUSH_CHECK(count < MOST_PATHS, RUSH_NOT_IMPLEMENTED,
                         "can't emit C for the op cond or while_loop: there are more than %d paths through those that "
                         "are differentiated, or whose results differ in layout; torch.where has no paths",
                         MOST_PATHS);
    }
    for (int i = 0; i < RUSH_COUNT(exits, int); i++) rush_c_aim(e, RUSH_ITEMS(exits, int)[i], rush_c_next_call(e));
    rush_buffer_free(&exits);
    rush_buffer_free(&paths.forks);
    rush_buffer_free(&places.choices);
    e->paths = outer;
    e->stretch = outer_places;
    emitter = outer_emitter;
    return any_ends && !rush_pending();
}

// ---- Tests

rush_tensor *rush_flag_of(const char *name, rush_tensor *predicate) {
    const char *outer = rush_begin_op(name);
    const bool fits = RUSH_REQUIRE(rush_numel(predicate) == 1, "the predicate must have one element, not shape %s",
                                   RUSH_SHOW(rush_shape(predicate))) &&
                      RUSH_CHECK(!predicate->batched, RUSH_NOT_IMPLEMENTED,
                                 "can't emit C for a predicate that differs from sample to sample of vmap");
    rush_end_op(outer);
    return !fits ? NULL : predicate->is_number ? predicate : rush_ne(rush_detach(predicate), rush_integer(0));
}

int rush_c_jump_if(rush_emitter *e, const rush_tensor *flag, bool value) {
    rush_print_trace(e);
    if (rush_pending()) return -1;
    rush_c_say(e, "    return %s*(const bool *)%a;\n", value ? "" : "!", rush_c_operand(e, flag));
    return rush_c_call(e);
}

bool rush_fork_at(rush_emitter *e, const rush_tensor *flag) {
    rush_paths *paths = e->paths;
    if (rush_pending()) return false;
    if (flag->is_number) return rush_first_double(flag) != 0;
    const int count = RUSH_COUNT(paths->forks, fork_point);
    const int jump = rush_c_jump_if(e, flag, true);
    if (paths->n_passed++ == count) {
        rush_buffer_append(&paths->forks, &(fork_point){.jump = jump}, sizeof(fork_point));
        return false;
    }
    const fork_point *fork = &RUSH_ITEMS(paths->forks, fork_point)[paths->n_passed - 1];
    if (paths->n_passed == count) {
        e->script.silence--;
        e->stretch->choices.size = e->stretch->n_chosen * sizeof(int64_t);
        rush_c_aim(e, fork->jump, rush_c_next_call(e));
    }
    return fork->answer && !rush_pending();
}
