// Running a Program for its outputs alone, again and again: compiled, and replayed once two calls have done the same.
#include "compile/replay/replay.h"
#include "export/program.h"

// ---- Whether it needs a graph

static bool differentiates(const rush_block *b) {
    for (const rush_statement *s = b->first; s; s = s->next) {
        if (s->construct && s->construct->needs_history) return true;
        // A custom function's later blocks are its rules, which only a pass from outside would run.
        const int n_blocks = !s->construct ? 0 : s->construct == &rush_custom_construct ? 1 : s->construct->n_blocks;
        for (int i = 0; i < n_blocks; i++) {
            if (differentiates(&s->blocks[i])) return true;
        }
    }
    return false;
}

bool rush_program_differentiates(const rush_program *p) { return p && differentiates(&p->body); }

// ---- A call

static rush_list run_for_outputs(rush_list inputs, void *program) {
    const bool grad_mode = rush_set_grad_enabled(rush_program_differentiates(program));
    const rush_list outputs = rush_run_program(program, inputs);
    rush_set_grad_enabled(grad_mode);
    rush_tensor **detached = rush_new_items(outputs.count);
    for (int i = 0; detached && i < outputs.count; i++) {
        rush_tensor *t = outputs.items[i];
        detached[i] = rush_requires_grad(t) ? rush_detach(t) : t;
    }
    return rush_list_of(detached, outputs.count);
}

// What the statements may have looked at in the Program's own tensors, besides their values, in a number.
static uint64_t digest_state(const rush_program *p) {
    int count;
    uint64_t sum = 0;
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); count--; placeholder++) {
        const rush_tensor *t = placeholder->tensor;
        if (!t) continue;
        const int64_t facts[] = {(intptr_t)t->storage, t->offset, t->dtype, t->wants_grad, t->signs};
        for (int i = 0; i < RUSH_LENGTH(facts) + 2 * t->ndim; i++) {  // the strides follow the shape
            sum ^= i < RUSH_LENGTH(facts) ? facts[i] : t->shape[i - RUSH_LENGTH(facts)];
            sum = (sum ^ sum >> 29) * 0x9e3779b97f4a7c15u;
        }
    }
    return sum;
}

// As a guarded call, so that what no replay could repeat, such as a branch on data, simply runs each time.
static rush_list call_or_replay(rush_program *p, rush_list inputs) {
    const uint64_t digest = digest_state(p);
    if (!p->kept.calls || p->kept.digest != digest) {
        rush_compiled_free(p->kept.calls);
        p->kept.calls = rush_compile(run_for_outputs, p, RUSH_STATIC);
        p->kept.digest = digest;
    }
    return rush_call_static(p->kept.calls, run_for_outputs, p, inputs, &(rush_guarded_call){0});
}

rush_list rush_infer(rush_program *p, rush_list inputs) {
    if (rush_pending() || !RUSH_CHECK(p, RUSH_VALUE_ERROR, "infer: the Program is NULL")) return (rush_list){0};
    const rush_scope scope = rush_open();
    // A second thread, or a call from inside the first, makes the Program's calls itself.
    if (atomic_exchange(&p->kept.is_busy, true)) return rush_leave_with_all(scope, run_for_outputs(inputs, p));
    const bool grad_mode = rush_set_grad_enabled(false);
    const rush_list outputs = call_or_replay(p, inputs);
    rush_set_grad_enabled(grad_mode);
    p->kept.is_busy = false;
    return rush_leave_with_all(scope, outputs);
}
