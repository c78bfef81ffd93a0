// The thread's stack of interceptors.
#include "call/interceptor.h"

rush_interceptor *rush_last_interceptor;

void rush_push_interceptor(rush_interceptor *interceptor) {
    interceptor->below = rush_thread.dispatch.interceptor;
    rush_thread.dispatch.interceptor = interceptor;
}

void rush_pop_interceptor(rush_interceptor *interceptor) {
    assert(rush_thread.dispatch.interceptor == interceptor);
    rush_thread.dispatch.interceptor = interceptor->below;
}

bool rush_offer_to_interceptors(rush_call *c) {
    rush_interceptor *const innermost = rush_thread.dispatch.interceptor, *taker = innermost;
    rush_interceptor *const last = rush_last_interceptor;
    while (taker && !taker->takes(taker, c)) taker = taker->below;
    if (!taker && last && last->takes(last, c)) taker = last;
    if (!taker) return false;
    rush_thread.dispatch.interceptor = taker->below;
    taker->run(taker, c);
    rush_thread.dispatch.interceptor = innermost;
    return true;
}

static rush_interceptor *find_recorder(void) {
    rush_interceptor *interceptor = rush_thread.dispatch.interceptor;
    while (interceptor && !interceptor->select) interceptor = interceptor->below;
    return interceptor;
}

bool rush_will_rerun_primitives(void) { return rush_has_key(RUSH_KEY_SEAL) || find_recorder(); }

rush_tensor *rush_select_unread(rush_tensor *t, int dim, rush_tensor *index) {
    if (rush_has_key(RUSH_KEY_SEAL)) return rush_compile_upcalls.select(t, dim, index);
    rush_interceptor *recorder = find_recorder();
    return recorder->select(recorder, t, dim, index);
}
