// The rules that a finished nest obeys, for the plan's verifier.
#include "compile/nests/nest.h"

typedef struct {
    const rush_plan *plan;
    const rush_ir_node *node;
    const rush_nest_step *step;
} check;

static bool lists_buffer(const rush_ir_node *node, int index, bool writes) {
    for (int k = writes ? node->n_in : 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].index == index) return true;
    }
    return false;
}

// A buffer is checked over all rows, and a local array over one tile. The key does not say how large an input is.
static bool stays_inside(const check *c, const rush_strided *a, const rush_box *box, int64_t size) {
    const rush_nest *nest = c->node->nest;
    const rush_loops *loops = &c->step->loops;
    const rush_pointer *p = &c->step->pointers[a->pointer];
    const rush_ir_buffer *buffer = p->space == RUSH_IN_PLAN ? &c->plan->buffers[p->index] : NULL;
    if (buffer && !buffer->fresh) return true;
    int64_t first = a->offset, last = a->offset;
    for (int l = 0; l < loops->count; l++) {
        int64_t low, high;
        const bool is_local_row = !buffer && l == loops->rows;
        rush_clip_loop(loops, is_local_row ? &(rush_box){0} : box, l, 0, buffer ? nest->rows : nest->tile_rows, &low,
                       &high);
        first += low * a->strides[l];
        last += (high - 1) * a->strides[l];
    }
    const int64_t room = buffer                        ? buffer->bytes
                         : p->space == RUSH_IN_THREAD  ? nest->local_bytes
                         : p->space == RUSH_IN_NUMBERS ? nest->n_numbers * size
                                                       : nest->total_bytes - (nest->chunks - 1) * p->per_chunk;
    return p->offset + first * size >= 0 && p->offset + (last + 1) * size <= room;
}

static const char *find_access_fault(const check *c, const rush_strided *a, const rush_box *box, bool writes) {
    const rush_pointer *p = &c->step->pointers[a->pointer];
    if (p->space == RUSH_IN_PLAN && !lists_buffer(c->node, p->index, writes))
        return "uses a buffer that it does not list";
    if (p->space == RUSH_IN_PLAN && writes && !p->per_row) return "has chunks that write the same memory";
    return stays_inside(c, a, box, rush_dtypes[p->dtype].size) ? NULL : "reaches outside an array";
}

static const char *find_sweep_fault(const check *c) {
    const rush_nest_step *sweep = c->step;
    for (int v = 0; v < sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &sweep->instructions[v];
        const int64_t stride = i->address.strides[rush_lane_loop(&sweep->loops)];
        for (int k = 0; k < i->count; k++) {
            if (i->in[k] >= v) return "uses a value before it is made";
        }
        if (i->varies != (v >= sweep->n_uniform)) return "has an instruction outside its loop";
        if (!rush_has_address(i)) continue;
        if (stride < 0 || stride > 1 || (i->code != RUSH_FOLD && stride != i->varies))
            return "has lanes that are not packed";
        const rush_dtype dtype = rush_dtype_at(sweep, &i->address);
        if (dtype != c->node->compute && (!rush_is_half(dtype) || !stride || i->box.limits || i->code == RUSH_FOLD))
            return "has an access that it can't convert";
        const char *fault = find_access_fault(c, &i->address, &i->box, i->code != RUSH_LOAD);
        if (fault) return fault;
    }
    return NULL;
}

static const char *find_transfer_fault(const check *c) {
    const rush_nest_step *step = c->step;
    const char *fault = find_access_fault(c, &step->near, &step->box, step->kind == RUSH_PACK);
    return fault ? fault : find_access_fault(c, &step->far, &step->box, step->kind == RUSH_UNPACK);
}

const char *rush_find_nest_fault(const rush_plan *plan, const rush_ir_node *node) {
    check c = {.plan = plan, .node = node};
    const char *fault = NULL;
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) {
        for (c.step = node->nest->steps[moment]; c.step && !fault; c.step = c.step->next) {
            if (c.step->kind == RUSH_SWEEP) fault = find_sweep_fault(&c);
            if (c.step->kind == RUSH_PACK || c.step->kind == RUSH_UNPACK) fault = find_transfer_fault(&c);
        }
    }
    return fault;
}
