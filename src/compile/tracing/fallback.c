// What becomes of a trace whose plan gets no memory, or fails on its way.
//
// Its calls run one at a time, as eager code would run them. From the first that fails, eager code would have done
// nothing more, so the program's own tensors are not written again. But the program has gone on, and may hold later
// results, such as an optimizer's new state. Those are still computed if their inputs are there, and are otherwise
// lost.
#include "compile/passes/passes.h"
#include "compile/tracing/trace.h"

typedef struct {
    rush_plan plan;  // of the calls as they were recorded, each a stage
    const rush_traced_buffer *buffers;
    char **bases;
    int *last_use;
    bool *missing;  // the buffer's values are not what the next call expects
    rush_kept_error error;
} fallback;

static size_t room_for(const rush_ir_buffer *facts) { return (size_t)rush_larger(facts->bytes, 2048); }

static bool give_memory(fallback *s, int index) {
    const rush_ir_buffer *facts = &s->plan.buffers[index];
    if (s->bases[index]) return true;
    if (rush_is_temporary(facts)) return (s->bases[index] = rush_alloc(room_for(facts)));
    return rush_bind_buffer(&s->buffers[index], facts, &s->bases[index]);
}

static bool may_run(const fallback *s, const rush_ir_node *node) {
    if (!s->error.kind) return true;
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        const rush_operand *o = &node->in[k];
        if (o->kind != RUSH_IN_BUFFER) continue;
        if (s->missing[o->index] || (rush_ir_writes(node, k) && !s->plan.buffers[o->index].fresh)) return false;
    }
    return !node->op->random;
}

static void run_call(fallback *s, int position, const int64_t *numbers) {
    const rush_ir_node *node = &s->plan.nodes[position];
    bool runs = may_run(s, node);
    for (int k = 0; runs && k < node->n_in + node->n_out; k++)
        runs = node->in[k].kind != RUSH_IN_BUFFER || give_memory(s, node->in[k].index);
    runs = runs && rush_run_stages(&s->plan, s->bases, numbers, position, position + 1);
    rush_keep_error(&s->error);
    // State that an op updates beside its results stays as it was, which is still good.
    for (int k = 0; !runs && k < node->n_out; k++) s->missing[node->out[k].index] = true;
}

static void free_temporaries(fallback *s, int position) {
    const rush_ir_node *node = &s->plan.nodes[position];
    for (const rush_operand *o = node->in; o < node->out + node->n_out; o++) {
        if (o->kind != RUSH_IN_BUFFER || s->last_use[o->index] != position || !s->bases[o->index]) continue;
        const rush_ir_buffer *facts = &s->plan.buffers[o->index];
        if (rush_is_temporary(facts)) rush_free(s->bases[o->index], room_for(facts));
        s->bases[o->index] = NULL;
    }
}

static bool prepare(fallback *s, rush_heap *heap) {
    rush_plan *plan = &s->plan;
    rush_decode(plan, heap);
    if (!rush_pending()) rush_eliminate_dead_nodes(plan, heap);
    plan->stages = RUSH_TAKE(heap, plan->n_calls, rush_stage);
    s->bases = RUSH_TAKE(heap, plan->n_buffers, char *);
    s->last_use = RUSH_TAKE(heap, plan->n_buffers, int);
    s->missing = RUSH_TAKE(heap, plan->n_buffers, bool);
    if (rush_pending()) return false;
    for (rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        plan->stages[plan->n_stages++].call = node;
        for (const rush_operand *o = node->in; o < node->out + node->n_out; o++) {
            if (o->kind == RUSH_IN_BUFFER) s->last_use[o->index] = node->position;
        }
    }
    return true;
}

void rush_fall_back(rush_thread_trace *trace, const rush_plan *failed, bool has_begun) {
    fallback s = {.plan = {.key = failed->key, .n_calls = failed->n_calls}, .buffers = rush_traced_buffers(trace)};
    if (has_begun) rush_keep_error(&s.error);
    else rush_take_error();  // call by call, there may be enough
    rush_heap heap = {0};
    const bool ready = prepare(&s, &heap);
    rush_keep_error(&s.error);
    // A plan that has begun may have written any of the program's tensors.
    for (int i = 0; ready && has_begun && i < failed->n_buffers; i++) s.missing[i] = !s.buffers[i].fresh;
    for (int i = 0; ready && i < failed->n_calls; i++) {
        if (!s.plan.nodes[i].dead) run_call(&s, i, (const int64_t *)trace->numbers.data);
        free_temporaries(&s, i);
    }
    for (int i = 0; i < failed->n_buffers; i++) {
        if (s.buffers[i].fresh && (!ready || s.missing[i])) s.buffers[i].storage->marks |= RUSH_LOST;
    }
    rush_free_heap(&heap);
    rush_free_heap(&s.plan.heap);
    rush_raise_kept(&s.error);
}
