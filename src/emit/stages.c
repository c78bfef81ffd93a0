// A function for each stage of the plan. Groups run through kernels/pointwise/tiles.h as they do in the library, and so
// do the copies and lone pointwise ops that calls need.
#include "emit/emit.h"
#include "ops/drivers/reduce.h"

static rush_section *section_for(rush_emitter *e, rush_dtype compute) {
    rush_section *s = &e->sections[rush_element_column(compute)];
    s->used = true;
    return s;
}

const char *rush_c_kernel(rush_emitter *e, const char *header, const char *name, rush_dtype compute) {
    rush_c_intern(&section_for(e, compute)->headers, header, &(bool){false});
    return rush_c_format("%s_%s", name, rush_c_suffix(compute));
}

// The address of a rush_kernel_set that can move and reduce.
static const char *kernel_set(rush_emitter *e, rush_dtype compute) {
    section_for(e, compute)->tiled = true;
    return rush_c_format("&kernels_%s", rush_c_suffix(compute));
}

// ---- Groups

// Groups that differ only in their sizes share a loop.
static const char *loop_of(rush_emitter *e, const rush_fusion_group *g) {
    rush_section *s = section_for(e, g->tiling.compute);
    rush_buffer text = {0};
    rush_print_loop(&text, g);
    bool is_new = false;
    int number = rush_pending() ? 0 : rush_c_intern(&s->loop_texts, text.data, &is_new);
    const char *name = rush_c_format("loop_%d_%s", number, rush_c_suffix(g->tiling.compute));
    if (is_new) RUSH_PUT(&s->loops, "static void %s%s", name, text.data);
    rush_buffer_free(&text);
    return name;
}

static void print_tiling(rush_emitter *e, const rush_tiling *t) {
    RUSH_SAY(e, "static const rush_access accesses[] = {");
    for (const rush_access *p = t->accesses; p < t->accesses + t->n_accesses; p++)
        RUSH_SAY(e, "    {%d, %d, %d, %" PRId64 ", %s, %d},", p->mode, p->dtype, p->reducer, p->size,
                 rush_c_ints(p->strides, t->ndim), p->twin);
    RUSH_SAY(e, "};");
    RUSH_SAY(e,
             "static const rush_tiling tiling = {%d, %d, %d, %d, %d, %s, %" PRId64 ", %" PRId64 ", %" PRId64
             ", %" PRId64 ", %" PRId64 ", accesses};",
             t->compute, t->size, t->ndim, t->n_accesses, t->joins_rows, rush_c_ints(t->shape, t->ndim),
             t->tile_columns, t->tile_rows, t->across, t->down, t->tiles);
}

static void print_scalars(rush_emitter *e, const rush_fusion_group *g) {
    const rush_dtype compute = g->tiling.compute;
    RUSH_SAY(e, "%s scalars[%d];", rush_c_type(compute), g->n_scalars);
    for (int i = 0; i < g->n_scalars; i++) {
        rush_operand o = g->scalars[i];
        if (o.kind == RUSH_CONSTANT) {
            void *value = rush_scratch(2, sizeof(int64_t));
            if (!value) return;
            rush_patch bits = {.data = memcpy((int64_t *)value + 1, &o.offset, sizeof o.offset),
                               .dtype = o.dtype,
                               .rows = 1,
                               .columns = 1};
            rush_kernels(compute)->gather(value, &bits);
            RUSH_PUT(&e->stages, "    scalars[%d] = ", i);
            rush_c_number(&e->stages, value, compute);
            RUSH_PUT(&e->stages, ";\n");
        } else if (o.dtype == compute) {
            RUSH_SAY(e, "memcpy(&scalars[%d], %s, sizeof *scalars);", i, rush_c_address(e, o));
        } else {
            RUSH_SAY(e, "read_scalar(%s, &scalars[%d], %s, %d);", kernel_set(e, compute), i, rush_c_address(e, o),
                     o.dtype);
        }
    }
}

void rush_c_tile_job(rush_emitter *e, const rush_fusion_group *g, const rush_operand *targets) {
    const rush_tiling *t = &g->tiling;
    print_tiling(e, t);
    if (g->n_scalars) print_scalars(e, g);
    RUSH_SAY(e, "char *const bases[] = {");
    for (int k = 0; k < t->n_accesses; k++)
        RUSH_SAY(e, "    %s,", rush_c_address(e, targets ? targets[k] : g->memrefs[k].operand));
    RUSH_SAY(e, "};");
    RUSH_SAY(e, "const rush_tile_job job = {&tiling, %s, %s, NULL, %s, bases};", kernel_set(e, t->compute),
             loop_of(e, g), g->n_scalars ? "scalars" : "NULL");
}

const char *rush_c_tile_scratch(rush_emitter *e, const rush_tiling *t) {
    int64_t bytes = rush_access_table_bytes(t->n_accesses);
    for (int k = 0; k < t->n_accesses; k++) bytes += rush_uses_scratch(&t->accesses[k]) ? rush_block_bytes(t) : 0;
    return rush_c_room(e, bytes);
}

typedef struct {
    const rush_fusion_group *group;
    int access;
} partial_results;

static void finish_reduction(const void *context) {
    const partial_results *r = context;
    const rush_tiling *t = &r->group->tiling;
    const rush_memref *m = &r->group->memrefs[r->access];
    rush_reduce_run(t->accesses[r->access].reducer, t->compute, rush_relative(0, 0), rush_relative(1, 0), m->outer,
                    m->pieces, m->inner);
}

static void print_group(rush_emitter *e, const rush_fusion_group *g) {
    const rush_tiling *t = &g->tiling;
    rush_operand *targets = t->n_accesses ? rush_scratch(t->n_accesses, sizeof *targets) : NULL;
    if (!targets) return;
    for (int k = 0; k < t->n_accesses; k++) {
        const rush_memref *b = &g->memrefs[k];
        targets[k] =
            b->pieces > 1 ? rush_c_scratch(e, t->compute, RUSH_INTS(b->outer, b->pieces, b->inner)) : b->operand;
    }
    rush_c_tile_job(e, g, targets);
    RUSH_SAY(e, "run_tiles(&job, %s);", rush_c_tile_scratch(e, t));
    for (int k = g->n_loads; k < t->n_accesses; k++) {
        const partial_results results = {.group = g, .access = k};
        if (g->memrefs[k].pieces > 1)
            rush_print_launches(e, finish_reduction, &results, (rush_operand[]){g->memrefs[k].operand, targets[k]});
    }
}

// ---- A group of one instruction

enum { SIDES = RUSH_MAX_OPERANDS + 1, BLOCK = 1024, SHORT_ROW = 64 };

// The dimensions run from the result's innermost outwards, and are merged where every side allows.
typedef struct {
    int ndim, count;
    int64_t shape[RUSH_MAX_DIMS], strides[SIDES][RUSH_MAX_DIMS];
} walk;

static void find_walk(walk *w, const rush_memref *sides) {
    const rush_operand *out = &sides[w->count - 1].operand;
    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, (rush_ints){out->strides, out->ndim});
    for (int i = 0; i < out->ndim; i++) {
        if (out->shape[order[i]] == 1) continue;
        const int d = w->ndim;
        bool merges = d > 0;
        for (int k = 0; k < w->count; k++) {
            rush_tensor layout = rush_layout_of(&sides[k].operand);
            w->strides[k][d] = rush_broadcast_stride(&layout, order[i], out->ndim);
            merges = merges && w->strides[k][d] == w->strides[k][d - 1] * w->shape[d - 1];
        }
        if (merges) w->shape[d - 1] *= out->shape[order[i]];
        else w->shape[w->ndim++] = out->shape[order[i]];
    }
    for (; w->ndim < 2; w->shape[w->ndim++] = 1) {
        for (int k = 0; k < w->count; k++) w->strides[k][w->ndim] = !w->ndim;
    }
}

static void tile_walk(rush_tiling *t, rush_access *accesses, const walk *w, const rush_memref *sides) {
    t->ndim = (int)rush_smaller(w->ndim, RUSH_TILE_DIMS);
    t->joins_rows = true;
    memcpy(t->shape, w->shape, t->ndim * sizeof *t->shape);
    for (int k = 0; k < w->count; k++) {
        const rush_dtype dtype = sides[k].operand.dtype;
        const int64_t *strides = w->strides[k];
        const bool packed = t->shape[1] == 1 || strides[1] == t->shape[0];
        const bool direct = dtype == t->compute && strides[0] == 1 && (packed || t->shape[0] >= SHORT_ROW);
        accesses[k] = (rush_access){.mode = direct             ? RUSH_DIRECT
                                            : k < w->count - 1 ? RUSH_GATHERED
                                                               : RUSH_SCATTERED,
                                    .dtype = dtype,
                                    .size = rush_dtypes[dtype].size};
        memcpy(accesses[k].strides, strides, t->ndim * sizeof *strides);
        t->joins_rows &= packed || !direct;
    }
    t->tile_columns = rush_smaller(t->shape[0], BLOCK);
    t->tile_rows = rush_smaller(t->shape[1], BLOCK / t->tile_columns);
    t->across = rush_ceil_div(t->shape[0], t->tile_columns);
    t->down = rush_ceil_div(t->shape[1], t->tile_rows);
    t->tiles = t->across * t->down * rush_product(t->shape + 2, t->ndim - 2);
}

void rush_c_map(rush_emitter *e, const rush_op *op, rush_dtype compute, rush_operand out, const rush_operand *in,
                int count) {
    if (rush_pending() || !out.numel) return;
    rush_operand scalars[SIDES];
    rush_memref sides[SIDES];
    rush_access accesses[SIDES];
    rush_instruction instruction = {.op = op, .count = count};
    rush_fusion_group g = {.tiling = {.compute = compute, .size = rush_dtypes[compute].size, .accesses = accesses},
                           .n_instructions = 1,
                           .scalars = scalars,
                           .memrefs = sides,
                           .instructions = &instruction};
    for (int k = 0; k < count; k++) {
        if (in[k].numel != 1) continue;
        instruction.in[k] = g.n_scalars;
        scalars[g.n_scalars++] = in[k];
    }
    for (int k = 0; k < count; k++) {
        if (in[k].numel == 1) continue;
        instruction.in[k] = g.n_scalars + g.n_loads;
        sides[g.n_loads++] = (rush_memref){.operand = in[k]};
    }
    sides[g.n_loads] = (rush_memref){.operand = out, .value = count};
    walk w = {.count = g.tiling.n_accesses = g.n_loads + 1};
    find_walk(&w, sides);
    tile_walk(&g.tiling, accesses, &w, sides);

    // Dimensions beyond a tiling's are a loop around it.
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) {",
             rush_product(w.shape + g.tiling.ndim, w.ndim - g.tiling.ndim));
    rush_c_tile_job(e, &g, NULL);
    const char *scratch = rush_c_tile_scratch(e, &g.tiling);
    if (w.ndim == g.tiling.ndim) RUSH_SAY(e, "run_tiles(&job, %s);", scratch);
    else {
        RUSH_SAY(e, "char *const moved[] = {");
        for (int k = 0; k < w.count; k++)
            RUSH_SAY(e, "    bases[%d] + %" PRId64 " * offset_at(i, %d, (const int64_t[])%s, (const int64_t[])%s),", k,
                     accesses[k].size, w.ndim - RUSH_TILE_DIMS,
                     rush_c_ints(w.shape + RUSH_TILE_DIMS, w.ndim - RUSH_TILE_DIMS),
                     rush_c_ints(w.strides[k] + RUSH_TILE_DIMS, w.ndim - RUSH_TILE_DIMS));
        RUSH_SAY(e, "};");
        RUSH_SAY(e, "run_tiles(&(rush_tile_job){&tiling, job.kernels, job.inner, NULL, job.scalars, moved}, %s);",
                 scratch);
    }
    RUSH_SAY(e, "}");
}

// ---- The plan

void rush_print_stages(rush_emitter *e) {
    for (int i = 0; i < e->plan->n_stages && !rush_pending(); i++) {
        const rush_stage *s = &e->plan->stages[i];
        rush_scope scope = rush_open();
        e->scratch_end = e->scratch_start;
        RUSH_PUT(&e->stages, "\n//%s%s", s->call ? " " : "", s->call ? s->call->op->schema->name : "");
        for (const rush_ir_node *node = s->first; node; node = node->next)
            RUSH_PUT(&e->stages, " %s", node->op->schema->name);
        RUSH_PUT(&e->stages, "\nSTAGE int stage_%d(char *const *a, char *w) {\n", i);
        if (!s->call) print_group(e, s->group);
        else if (s->call->kind == RUSH_IR_MATMUL) rush_print_product(e, s->call, s->group);
        else rush_print_call(e, s->call);
        RUSH_PUT(&e->stages, "    return 0;\n}\n");
        RUSH_PUT(&e->body, "    if (stage_%d(a, w)) return 1;\n", i);
        rush_leave(scope);
    }
}
