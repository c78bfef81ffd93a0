// When to roll a loop, and the turns around the rolled ones.
#include "compile/rolling/rolling.h"

#include "call/profile.h"
#include "compile/rolling/turn.h"

enum {
    LEAST_TURNS = 16,  // fewer are better off unrolled, where neighbouring turns can fuse
    // Watching a binding's function takes as long as many of its turns, unless it is done once for many replays.
    LEAST_TURNS_TO_WATCH = 128,
    MOST_REAL_TURNS = 8,  // for the function's state and the carry's layouts to settle
    FIRST_STRETCH = 64,
};

static _Thread_local bool is_forbidden;

bool rush_allow_rolling(bool allowed) {
    const bool before = !is_forbidden;
    is_forbidden = !allowed;
    return before;
}

// Whatever else watches the calls must see them all.
bool rush_may_roll(void) {
    const rush_thread_state *thread = &rush_thread;
    return rush_has_key(RUSH_KEY_DEFER) && !rush_has_key(RUSH_KEY_META) && !is_forbidden && !thread->level &&
           !thread->forward.duals && !thread->anomaly && !thread->packer && !thread->dispatch.capture &&
           !thread->dispatch.interceptor && !rush_begin_span();
}

static bool is_steady(const rush_callable *f) { return !f->witness || f->witness->verdict == RUSH_STEADY; }
static bool is_unsteady(const rush_callable *f) { return f->witness && f->witness->verdict == RUSH_UNSTEADY; }
static bool is_costly_to_watch(const rush_callable *f) {
    return f->witness && !f->witness->is_cheap && !rush_has_key(RUSH_KEY_SEAL);
}

// ---- scan

// The results of each stretch of turns are a piece. The carry is in the latest.
typedef struct {
    const char *name;
    const rush_callable *f;
    rush_list carry, xs;  // the rest
    rush_list pieces[MOST_REAL_TURNS + 2];
    int n_pieces;
} scan;

static int64_t turns_left(const scan *s) { return rush_pending() || !s->xs.count ? 0 : s->xs.items[0]->shape[0]; }

static rush_list take_elements(scan *s, int64_t count) {
    const rush_list xs = s->xs;
    const int64_t rest = turns_left(s) - count;
    s->xs = (rush_list){0};
    if (rest <= 0) return xs;
    rush_tensor **parts = rush_new_items(2 * xs.count);
    for (int i = 0; parts && i < xs.count; i++) {
        const rush_list both = rush_split_with_sizes(xs.items[i], RUSH_INTS(count, rest));
        parts[i] = rush_at(both, 0);
        parts[xs.count + i] = rush_at(both, 1);
    }
    if (!rush_pending()) s->xs = (rush_list){parts + xs.count, xs.count};
    return rush_list_of(parts, xs.count);
}

static void add_piece(scan *s, rush_list results) {
    if (rush_pending()) return;
    s->pieces[s->n_pieces++] = results;
    s->carry.items = results.items;
    rush_require_like_turns(s->name, s->pieces[0], results, s->carry.count);
}

static void take_real_turns(scan *s, int64_t count) {
    const rush_list xs = take_elements(s, count);
    if (!rush_pending()) add_piece(s, rush_scan_of(s->name, s->f, s->carry, xs));
}

// False if it is worth another try after the next turn.
static bool try_rolling(scan *s) {
    if (rush_pending() || !rush_may_roll() || is_unsteady(s->f)) return true;
    if (!is_steady(s->f)) return false;
    rush_turn_request request = {.f = s->f, .carry = s->carry, .xs = s->xs};
    rush_turn *turn = rush_record_turn(&request);
    if (!turn) return !request.is_unsettled;
    const rush_repetition how = {.turns = turns_left(s) - turn->ends_in_alias};
    const rush_list xs = take_elements(s, how.turns);
    add_piece(s, rush_repeat_turn(turn, s->carry, xs, how));
    rush_drop_turn(turn);
    return true;
}

static rush_list join_pieces(const scan *s) {
    const rush_list last = rush_pending() ? (rush_list){0} : s->pieces[s->n_pieces - 1];
    rush_tensor **results = rush_join_inputs(last, (rush_list){0});
    for (int i = s->carry.count; results && i < last.count; i++) {
        rush_tensor *parts[RUSH_LENGTH(s->pieces)];
        for (int k = 0; k < s->n_pieces; k++) parts[k] = s->pieces[k].items[i];
        if (results[i]) results[i] = rush_cat((rush_list){parts, s->n_pieces});
    }
    return rush_list_of(results, last.count);
}

rush_list rush_rolled_scan(const char *name, const rush_callable *f, rush_list carry, rush_list xs) {
    if (!rush_may_roll() || rush_loop_length(name, xs) < (is_costly_to_watch(f) ? LEAST_TURNS_TO_WATCH : LEAST_TURNS))
        return rush_scan_of(name, f, carry, xs);
    const rush_scope scope = rush_open();
    scan s = {.name = name, .f = f, .carry = carry, .xs = xs};
    if (f->witness) f->witness->is_on = true;
    do take_real_turns(&s, 1);
    while (!try_rolling(&s) && s.n_pieces < MOST_REAL_TURNS);
    if (turns_left(&s)) take_real_turns(&s, turns_left(&s));
    return rush_leave_with_all(scope, join_pieces(&s));
}

// ---- while_loop. Its turn is the body and then the condition, whose answer it carries too.

static rush_list with_answer(rush_list carry, rush_tensor *predicate) {
    return rush_joined(carry,
                       RUSH_LIST(rush_ne(rush_reshape(rush_detach(predicate), (rush_ints){0}), rush_integer(0))));
}

static rush_list take_while_turn(rush_list arguments, void *context) {
    const rush_callable *functions = context;
    const rush_list carry = rush_call_back(&functions[1], (rush_list){arguments.items, arguments.count - 1});
    if (carry.count != arguments.count - 1) return (rush_list){0};
    return with_answer(carry, rush_at(rush_call_back(&functions[0], carry), 0));
}

// What a gradient needs is kept for every turn, so then the loop runs in stretches, each twice as long as the last.
static rush_list repeat_while(rush_turn *turn, rush_list state) {
    rush_repetition how = {.turns = turn->has_gradient ? FIRST_STRETCH : INT64_MAX, .has_condition = true};
    if (!turn->has_gradient) return rush_repeat_turn(turn, state, (rush_list){0}, how);
    for (; !rush_pending() && rush_item_int(state.items[state.count - 1]); how.turns *= 2)
        state = rush_repeat_turn(turn, state, (rush_list){0}, how);
    return state;
}

// A sealed thread can't read the predicate, so it must record the turn before any real one. The binding knows that to
// be harmless: it seals a call only if the functions of all its while_loops have been seen to be steady.
static bool is_ready(rush_while_progress *progress, const rush_callable *functions) {
    if (progress->attempts >= MOST_REAL_TURNS || !rush_may_roll()) return false;
    if (rush_has_key(RUSH_KEY_SEAL)) return true;
    if (progress->turns++ < (!functions->witness             ? LEAST_TURNS
                             : is_costly_to_watch(functions) ? LEAST_TURNS_TO_WATCH
                                                             : 0))
        return false;
    for (int i = 0; i < 2; i++) {
        if (functions[i].witness) functions[i].witness->is_on = true;
    }
    return is_steady(&functions[0]) && is_steady(&functions[1]);
}

bool rush_roll_while(rush_while_progress *progress, const rush_callable *functions, rush_tensor *predicate,
                     rush_list *carry) {
    if (rush_pending() || !predicate || predicate->numel != 1 || rush_is_meta(predicate) ||
        rush_is_complex(predicate->dtype) || !is_ready(progress, functions))
        return false;
    const bool is_sealed = rush_has_key(RUSH_KEY_SEAL);
    if (!is_sealed && !rush_item(predicate)) return true;
    rush_witness both = {0};
    for (int i = 0; i < 2 && functions[i].witness; i++) {
        both.forgive = functions[i].witness->forgive;
        both.may_catch |= functions[i].witness->may_catch;
        both.sees_arrays |= functions[i].witness->sees_arrays;
    }
    const rush_callable f = {
        .f = take_while_turn, .context = (void *)functions, .witness = both.forgive ? &both : NULL};
    rush_turn_request request = {.f = &f, .carry = with_answer(*carry, predicate)};
    rush_turn *turn = rush_record_turn(&request);
    progress->attempts = request.is_unsettled && !is_sealed ? progress->attempts + 1 : MOST_REAL_TURNS;
    const bool rolls = turn && !turn->ends_in_alias && !(is_sealed && turn->has_gradient);
    if (rolls) *carry = rush_list_of((rush_tensor **)repeat_while(turn, request.carry).items, carry->count);
    rush_drop_turn(turn);
    return rolls;
}
