// Turns each stage's pointwise nodes into a group: accesses, instructions on values, and tiles.
// Needs: stages in which all uses of a written buffer meet the same element at the same count.
// Keeps: every write that a later stage or a live-out buffer shows. Other results stay in registers.
#include "compile/passes/iteration_space.h"

// While building, a value is one of these kinds plus its position among its kind.
enum { SCALAR = 0, LOAD = 1 << 10, RESULT = 2 << 10, POSITION = LOAD - 1 };

typedef struct {
    const rush_ir_node *node;
    int k, value;  // which operand
} use;

typedef struct {
    int n_scalars, n_loads, n_writes, n_instructions;
    use scalars[RUSH_MOST_ACCESSES], loads[RUSH_MOST_ACCESSES], writes[RUSH_MOST_FUSED];
    rush_instruction instructions[RUSH_MOST_FUSED];
} builder;

static const rush_operand *operand_of(use u) { return &u.node->in[u.k]; }
static const rush_index_map *map_of(use u) { return &u.node->space->maps[u.k]; }

// ---- Values

static use *write_to(builder *b, int buffer) {
    for (use *w = b->writes; w < b->writes + b->n_writes; w++) {
        if (operand_of(*w)->index == buffer) return w;
    }
    return NULL;
}

static int read_value(builder *b, const rush_ir_node *node, int k) {
    const rush_operand *o = &node->in[k];
    const use *written = o->kind == RUSH_IN_BUFFER ? write_to(b, o->index) : NULL;
    if (written) return written->value;
    const rush_index_map *map = &node->space->maps[k];
    bool uniform = o->kind != RUSH_IN_BUFFER || !map->ndim || (map->ndim == 1 && !map->strides[0]);
    use *uses = uniform ? b->scalars : b->loads;
    int *count = uniform ? &b->n_scalars : &b->n_loads;
    for (const use *u = uses; u < uses + *count; u++) {
        const rush_operand *seen = operand_of(*u);
        if (seen->kind == o->kind && seen->index == o->index && o->kind != RUSH_CONSTANT &&
            rush_same_elements(u->node, u->k, node, k))
            return u->value;
    }
    uses[*count] = (use){.node = node, .k = k, .value = (uniform ? SCALAR : LOAD) + *count};
    return uses[(*count)++].value;
}

static bool is_written_from(const rush_ir_node *node, int buffer) {
    while (node && node->out->index != buffer) node = node->next;
    return node != NULL;
}

static void add_node(builder *b, const rush_ir_node *node) {
    rush_instruction instruction = {.op = node->op->formula ? node->op : NULL,
                                    .count = node->op->formula ? node->n_in : 1};
    for (int k = 0; k < instruction.count; k++)
        instruction.in[k] = read_value(b, node, node->n_in - instruction.count + k);
    // A copy is no work, unless its source is memory that the group goes on to write.
    int value = instruction.in[0];
    if (instruction.op ||
        ((value & ~POSITION) == LOAD && is_written_from(node, operand_of(b->loads[value & POSITION])->index))) {
        value = RESULT + b->n_instructions;
        b->instructions[b->n_instructions++] = instruction;
    }
    use *earlier = write_to(b, node->out->index);
    *(earlier ? earlier : &b->writes[b->n_writes++]) = (use){.node = node, .k = node->n_in, .value = value};
}

static int number_of(const builder *b, int value) {
    return (value & POSITION) + (value >= LOAD ? b->n_scalars : 0) + (value >= RESULT ? b->n_loads : 0);
}

// ---- Accesses

static void set_access(rush_fusion_group *g, rush_access *p, rush_memref *memref, use u) {
    const rush_tiling *t = &g->tiling;
    const rush_ir_node *node = u.node;
    *memref = (rush_memref){.operand = *operand_of(u)};
    *p = (rush_access){.mode = RUSH_DIRECT,
                       .dtype = memref->operand.dtype,
                       .reducer = node->reducer,
                       .size = rush_dtypes[memref->operand.dtype].size};
    if (node->kind == RUSH_IR_REDUCTION && u.k == node->n_in) {
        p->mode = rush_folds_columns(node)             ? RUSH_FOLDS_COLUMNS
                  : map_of(u)->sizes[0] == t->shape[0] ? RUSH_FOLDS_ROWS
                                                       : RUSH_FOLDS_TILES;
        return;
    }
    for (int64_t d = 0, step = 1; d < t->ndim; step *= t->shape[d++]) p->strides[d] = rush_stride_at(map_of(u), step);
    if (t->shape[0] == 1) p->strides[0] = 1;
}

static void set_shape(rush_tiling *t, const rush_stage *stage) {
    rush_splits splits = {0};
    for (const rush_ir_node *node = stage->first; node; node = node->next)
        rush_add_splits(&splits, &node->space->splits);
    if (stage->call) rush_add_split(&splits, stage->call->gemm->n);
    t->ndim = (int)rush_larger(splits.count, 2);
    t->shape[0] = t->shape[1] = 1;
    for (int d = 0; d < splits.count; d++) t->shape[d] = splits.at[d] / (d ? splits.at[d - 1] : 1);
    t->compute = stage->first->compute;
    t->size = rush_dtypes[t->compute].size;
}

// ---- A group

// A product that only its epilogue reads goes straight to the memory of one of the epilogue's results.
static void share_product_memory(const rush_plan *plan, rush_stage *stage, const bool *needed) {
    rush_fusion_group *g = stage->group;
    rush_operand *product = stage->call->out;
    if (needed[product->index] || is_written_from(stage->first, product->index)) return;
    for (int k = g->n_loads; k < g->tiling.n_accesses; k++) {
        const rush_operand *result = &g->memrefs[k].operand;
        bool free = result->dtype == product->dtype && rush_covers_buffer(plan, result);
        for (int j = 0; j < g->n_loads; j++) free &= g->memrefs[j].operand.index != result->index;
        for (int j = g->n_loads; j < g->tiling.n_accesses; j++)
            free &= g->memrefs[j].value >= g->n_scalars + g->n_loads;
        if (!free) continue;
        for (int j = 0; j < g->n_loads; j++) {
            if (g->memrefs[j].operand.index == product->index) g->memrefs[j].operand.index = result->index;
        }
        product->index = result->index;
        return;
    }
}

static void build_group(rush_plan *plan, rush_stage *stage, builder *b, const bool *needed) {
    b->n_scalars = b->n_loads = b->n_writes = b->n_instructions = 0;
    for (const rush_ir_node *node = stage->first; node; node = node->next) add_node(b, node);
    int stores = 0;
    for (const use *w = b->writes; w < b->writes + b->n_writes; w++) {
        if (needed[operand_of(*w)->index]) b->writes[stores++] = *w;
    }
    rush_fusion_group *g = stage->group = RUSH_TAKE(&plan->heap, 1, rush_fusion_group);
    if (!g) return;
    g->n_scalars = b->n_scalars;
    g->n_loads = b->n_loads;
    g->n_instructions = b->n_instructions;
    g->tiling.n_accesses = b->n_loads + stores;
    g->scalars = RUSH_TAKE(&plan->heap, g->n_scalars, rush_operand);
    g->memrefs = RUSH_TAKE(&plan->heap, g->tiling.n_accesses, rush_memref);
    g->instructions = RUSH_TAKE(&plan->heap, g->n_instructions + stores, rush_instruction);
    rush_access *accesses = RUSH_TAKE(&plan->heap, g->tiling.n_accesses, rush_access);
    if (!accesses) return;

    set_shape(&g->tiling, stage);
    g->tiling.accesses = accesses;
    g->cost = g->tiling.n_accesses;
    g->inner = rush_interpret;
    for (int i = 0; i < g->n_scalars; i++) g->scalars[i] = *operand_of(b->scalars[i]);
    for (int k = 0; k < g->tiling.n_accesses; k++) {
        use u = k < g->n_loads ? b->loads[k] : b->writes[k - g->n_loads];
        set_access(g, &accesses[k], &g->memrefs[k], u);
        g->memrefs[k].value = number_of(b, u.value);
    }
    for (int i = 0; i < g->n_instructions; i++) {
        rush_instruction *instruction = &g->instructions[i];
        *instruction = b->instructions[i];
        for (int k = 0; k < instruction->count; k++) instruction->in[k] = number_of(b, instruction->in[k]);
        g->cost += instruction->op ? instruction->op->cost * 2 + 1 : 1;
    }
    g->cost = (g->cost + 2) / 3;
    rush_choose_tiles(g, accesses, &plan->heap);
    if (rush_pending()) return;
    if (stage->call) share_product_memory(plan, stage, needed);
    rush_allocate_registers(g);
    if (rush_is_worth_building(g))
        plan->fused_work += (stage->first->space->numel + 256) * rush_larger(g->n_interpreted, g->cost);
}

static void need(bool *needed, const rush_operand *o) {
    if (o->kind == RUSH_IN_BUFFER) needed[o->index] = true;
}

void rush_build_groups(rush_plan *plan, rush_heap *scratch) {
    bool *needed = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), bool);
    builder *b = rush_alloc(sizeof *b);
    for (int i = 0; needed && i < rush_count_plan_buffers(plan); i++) needed[i] = plan->buffers[i].live_out;
    for (int i = plan->n_stages - 1; i >= 0 && !rush_pending(); i--) {
        rush_stage *stage = &plan->stages[i];
        if (stage->first) build_group(plan, stage, b, needed);
        const rush_fusion_group *g = rush_pending() ? NULL : stage->group;
        for (int k = g ? g->tiling.n_accesses - 1 : -1; k >= 0; k--) {
            const rush_operand *o = &g->memrefs[k].operand;
            needed[o->index] = k < g->n_loads || !rush_covers_buffer(plan, o);
        }
        for (int k = 0; g && k < g->n_scalars; k++) need(needed, &g->scalars[k]);
        const rush_ir_node *node = stage->call;
        for (int k = 0; node && k < node->n_out; k++)
            needed[node->out[k].index] &= !rush_covers_buffer(plan, &node->out[k]);
        for (int k = 0; node && k < node->n_in; k++) need(needed, &node->in[k]);
    }
    if (b) rush_free(b, sizeof *b);
}
