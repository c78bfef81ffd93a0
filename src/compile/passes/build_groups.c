// Turns each stage's pointwise entries into a group: ports, instructions on values, and tiles.
// Needs: stages in which all uses of a written slot are in step. A result is stored only if something later needs it.
#include "compile/passes/iteration_space.h"

// While building, a value is one of these kinds plus its position among its kind.
enum { SCALAR = 0, LOAD = 1 << 10, RESULT = 2 << 10, POSITION = LOAD - 1 };

typedef struct {
    const rush_entry *entry;
    int k, value;  // which operand
} use;

typedef struct {
    int n_scalars, n_loads, n_writes, n_instructions;
    use scalars[RUSH_MOST_PORTS], loads[RUSH_MOST_PORTS], writes[RUSH_MOST_FUSED];
    rush_instruction instructions[RUSH_MOST_FUSED];
} builder;

static const rush_operand *operand_of(use u) { return &u.entry->in[u.k]; }
static const rush_path *path_of(use u) { return &u.entry->walk->paths[u.k]; }

// ---- Values

static use *write_to(builder *b, int slot) {
    for (use *w = b->writes; w < b->writes + b->n_writes; w++) {
        if (operand_of(*w)->index == slot) return w;
    }
    return NULL;
}

static int read_value(builder *b, const rush_entry *e, int k) {
    const rush_operand *o = &e->in[k];
    const use *written = o->kind == RUSH_SLOT ? write_to(b, o->index) : NULL;
    if (written) return written->value;
    const rush_path *path = &e->walk->paths[k];
    bool uniform = o->kind != RUSH_SLOT || !path->ndim || (path->ndim == 1 && !path->strides[0]);
    use *uses = uniform ? b->scalars : b->loads;
    int *count = uniform ? &b->n_scalars : &b->n_loads;
    for (const use *u = uses; u < uses + *count; u++) {
        const rush_operand *seen = operand_of(*u);
        if (seen->kind == o->kind && seen->index == o->index && o->kind != RUSH_CONSTANT &&
            rush_in_step(u->entry, u->k, e, k))
            return u->value;
    }
    uses[*count] = (use){e, k, (uniform ? SCALAR : LOAD) + *count};
    return uses[(*count)++].value;
}

static bool is_written_from(const rush_entry *e, int slot) {
    while (e && e->out->index != slot) e = e->next;
    return e != NULL;
}

static void add_entry(builder *b, const rush_entry *e) {
    rush_instruction instruction = {e->op->formula ? e->op : NULL, e->op->formula ? e->n_in : 1};
    for (int k = 0; k < instruction.count; k++) instruction.in[k] = read_value(b, e, e->n_in - instruction.count + k);
    // A copy is no work, unless its source is memory that the group goes on to write.
    int value = instruction.in[0];
    if (instruction.op ||
        ((value & ~POSITION) == LOAD && is_written_from(e, operand_of(b->loads[value & POSITION])->index)))
        value = RESULT + b->n_instructions, b->instructions[b->n_instructions++] = instruction;
    use *earlier = write_to(b, e->out->index);
    *(earlier ? earlier : &b->writes[b->n_writes++]) = (use){e, e->n_in, value};
}

static int number_of(const builder *b, int value) {
    return (value & POSITION) + (value >= LOAD ? b->n_scalars : 0) + (value >= RESULT ? b->n_loads : 0);
}

// ---- Ports

static void set_port(rush_group *g, rush_port *p, rush_binding *binding, use u) {
    const rush_tiling *t = &g->tiling;
    const rush_entry *e = u.entry;
    *binding = (rush_binding){*operand_of(u)};
    *p = (rush_port){RUSH_DIRECT, binding->operand.dtype, e->reducer, rush_dtypes[binding->operand.dtype].size};
    if (e->form == RUSH_REDUCTION && u.k == e->n_in) {
        p->mode = rush_folds_columns(e)                 ? RUSH_FOLDS_COLUMNS
                  : path_of(u)->sizes[0] == t->shape[0] ? RUSH_FOLDS_ROWS
                                                        : RUSH_FOLDS_TILES;
        return;
    }
    for (int64_t d = 0, step = 1; d < t->ndim; step *= t->shape[d++]) p->strides[d] = rush_stride_at(path_of(u), step);
    if (t->shape[0] == 1) p->strides[0] = 1;
}

static void set_shape(rush_tiling *t, const rush_stage *stage) {
    rush_cuts cuts = {0};
    for (const rush_entry *e = stage->first; e; e = e->next) rush_add_cuts(&cuts, &e->walk->cuts);
    if (stage->call) rush_add_cut(&cuts, stage->call->gemm->n);
    t->ndim = (int)rush_larger(cuts.count, 2), t->shape[0] = t->shape[1] = 1;
    for (int d = 0; d < cuts.count; d++) t->shape[d] = cuts.at[d] / (d ? cuts.at[d - 1] : 1);
    t->compute = stage->first->compute, t->size = rush_dtypes[t->compute].size;
}

// ---- A group

// A product that only its epilogue reads goes straight to the memory of one of the epilogue's results.
static void share_product_memory(const rush_plan *plan, rush_stage *stage, const bool *needed) {
    rush_group *g = stage->group;
    rush_operand *product = stage->call->out;
    if (needed[product->index] || is_written_from(stage->first, product->index)) return;
    for (int k = g->n_loads; k < g->tiling.n_ports; k++) {
        const rush_operand *result = &g->bindings[k].operand;
        bool free = result->dtype == product->dtype && rush_covers_slot(plan, result);
        for (int j = 0; j < g->n_loads; j++) free &= g->bindings[j].operand.index != result->index;
        for (int j = g->n_loads; j < g->tiling.n_ports; j++) free &= g->bindings[j].value >= g->n_scalars + g->n_loads;
        if (!free) continue;
        for (int j = 0; j < g->n_loads; j++) {
            if (g->bindings[j].operand.index == product->index) g->bindings[j].operand.index = result->index;
        }
        product->index = result->index;
        return;
    }
}

static void build_group(rush_plan *plan, rush_stage *stage, builder *b, const bool *needed) {
    b->n_scalars = b->n_loads = b->n_writes = b->n_instructions = 0;
    for (const rush_entry *e = stage->first; e; e = e->next) add_entry(b, e);
    int stores = 0;
    for (const use *w = b->writes; w < b->writes + b->n_writes; w++) {
        if (needed[operand_of(*w)->index]) b->writes[stores++] = *w;
    }
    rush_group *g = stage->group = RUSH_TAKE(&plan->heap, 1, rush_group);
    if (!g) return;
    g->n_scalars = b->n_scalars, g->n_loads = b->n_loads, g->n_instructions = b->n_instructions;
    g->tiling.n_ports = b->n_loads + stores;
    g->scalars = RUSH_TAKE(&plan->heap, g->n_scalars, rush_operand);
    g->bindings = RUSH_TAKE(&plan->heap, g->tiling.n_ports, rush_binding);
    g->instructions = RUSH_TAKE(&plan->heap, g->n_instructions + stores, rush_instruction);
    rush_port *ports = RUSH_TAKE(&plan->heap, g->tiling.n_ports, rush_port);
    if (!ports) return;

    set_shape(&g->tiling, stage);
    g->tiling.ports = ports, g->cost = g->tiling.n_ports, g->inner = rush_run_strips;
    for (int i = 0; i < g->n_scalars; i++) g->scalars[i] = *operand_of(b->scalars[i]);
    for (int k = 0; k < g->tiling.n_ports; k++) {
        use u = k < g->n_loads ? b->loads[k] : b->writes[k - g->n_loads];
        set_port(g, &ports[k], &g->bindings[k], u);
        g->bindings[k].value = number_of(b, u.value);
    }
    for (int i = 0; i < g->n_instructions; i++) {
        rush_instruction *instruction = &g->instructions[i];
        *instruction = b->instructions[i];
        for (int k = 0; k < instruction->count; k++) instruction->in[k] = number_of(b, instruction->in[k]);
        g->cost += instruction->op ? instruction->op->cost * 2 + 1 : 1;
    }
    g->cost = (g->cost + 2) / 3;
    rush_choose_tiles(g, ports, &plan->heap);
    if (rush_pending()) return;
    if (stage->call) share_product_memory(plan, stage, needed);
    rush_assign_places(g);
    if (rush_is_worth_building(g))
        plan->fused_work += (stage->first->walk->numel + 256) * rush_larger(g->n_strip_instructions, g->cost);
}

static void need(bool *needed, const rush_operand *o) {
    if (o->kind == RUSH_SLOT) needed[o->index] = true;
}

void rush_build_groups(rush_plan *plan, rush_heap *scratch) {
    bool *needed = RUSH_TAKE(scratch, plan->n_slots, bool);
    builder *b = rush_alloc(sizeof *b);
    for (int i = 0; needed && i < plan->n_slots; i++) needed[i] = plan->slots[i].live;
    for (int i = plan->n_stages - 1; i >= 0 && !rush_pending(); i--) {
        rush_stage *stage = &plan->stages[i];
        if (stage->first) build_group(plan, stage, b, needed);
        const rush_group *g = rush_pending() ? NULL : stage->group;
        for (int k = g ? g->tiling.n_ports - 1 : -1; k >= 0; k--) {
            const rush_operand *o = &g->bindings[k].operand;
            needed[o->index] = k < g->n_loads || !rush_covers_slot(plan, o);
        }
        for (int k = 0; g && k < g->n_scalars; k++) need(needed, &g->scalars[k]);
        const rush_entry *e = stage->call;
        for (int k = 0; e && k < e->n_out; k++) needed[e->out[k].index] &= !rush_covers_slot(plan, &e->out[k]);
        for (int k = 0; e && k < e->n_in; k++) need(needed, &e->in[k]);
    }
    if (b) rush_free(b, sizeof *b);
}
