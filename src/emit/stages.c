// Printing a plan. Groups run through kernels/pointwise/tiles.h as they do in the library, and so
// do the copies and lone pointwise ops that calls need.
#include "emit/emit.h"
#include "ops/drivers/reduce.h"

static rush_section *section_for(rush_emitter *e, rush_dtype compute) {
    rush_section *s = &e->sections[rush_element_column(compute)];
    s->used = true;
    return s;
}

const char *rush_c_use_header(rush_emitter *e, const char *header, rush_dtype compute) {
    rush_intern(&section_for(e, compute)->headers, header, strlen(header) + 1);
    return rush_c_suffix(compute);
}

// The suffix of a rush_kernel_set that can move and reduce.
static const char *use_kernel_set(rush_emitter *e, rush_dtype compute) {
    section_for(e, compute)->tiled = true;
    return rush_c_suffix(compute);
}

// ---- Groups

// Groups that differ only in their sizes share a loop.
static int loop_of(rush_emitter *e, const rush_fusion_group *g) {
    rush_section *s = section_for(e, g->tiling.compute);
    rush_buffer text = {0};
    rush_print_loop(&text, g);
    const int count = rush_count_interned(&s->loop_texts), number = rush_intern(&s->loop_texts, text.data, text.size);
    if (number == count)
        RUSH_PUT(&s->loops, "static void loop_%d_%s%s", number, rush_c_suffix(g->tiling.compute), text.data);
    rush_buffer_free(&text);
    return (int)rush_larger(number, 0);
}

static void print_tiling(rush_emitter *e, const rush_tiling *t) {
    rush_c_say(e, "    const rush_access accesses[] = {\n");
    for (const rush_access *p = t->accesses; p < t->accesses + t->n_accesses; p++)
        rush_c_say(e, "        {%n, %d, %d, %n, %l, %n},\n", (int64_t)p->mode, p->dtype, p->reducer, p->size,
                   (rush_ints){p->strides, t->ndim}, (int64_t)p->twin);
    rush_c_say(e, "    };\n    const rush_tiling tiling = {%d, %d, %d, %d, %n, %l, %n, %n, %n, %n, %n, accesses};\n",
               t->compute, t->size, t->ndim, t->n_accesses, (int64_t)t->joins_rows, (rush_ints){t->shape, t->ndim},
               t->tile_columns, t->tile_rows, t->across, t->down, t->tiles);
}

// It is converted now, by the kernel that would do that later.
static void print_constant_scalar(rush_emitter *e, int i, rush_operand o, rush_dtype compute) {
    union {
        float f32;
        double f64;
        int64_t i64;
    } value;
    rush_kernels(compute)->gather(&value, &(rush_patch){.data = &o.offset, .dtype = o.dtype, .rows = 1, .columns = 1});
    if (compute == RUSH_INT64) rush_c_say(e, "    scalars[%d] = %n;\n", i, value.i64);
    else rush_c_say(e, "    scalars[%d] = %r;\n", i, compute == RUSH_FLOAT32 ? (double)value.f32 : value.f64);
}

static void print_scalars(rush_emitter *e, const rush_fusion_group *g) {
    const rush_dtype compute = g->tiling.compute;
    rush_c_say(e, "    %s scalars[%d];\n", rush_c_type(compute), g->n_scalars);
    for (int i = 0; i < g->n_scalars; i++) {
        const rush_operand o = g->scalars[i];
        if (o.kind == RUSH_CONSTANT) print_constant_scalar(e, i, o, compute);
        else if (o.dtype == compute) rush_c_say(e, "    memcpy(&scalars[%d], %a, sizeof *scalars);\n", i, o);
        else
            rush_c_say(e, "    read_scalar(&kernels_%s, &scalars[%d], %a, %d);\n", use_kernel_set(e, compute), i, o,
                       o.dtype);
    }
}

// Declares `job`, a rush_tile_job, and its `scratch`.
static void print_tile_job(rush_emitter *e, const rush_fusion_group *g, const rush_operand *targets) {
    const rush_tiling *t = &g->tiling;
    const char *suffix = use_kernel_set(e, t->compute);
    int64_t bytes = rush_access_table_bytes(t->n_accesses);
    print_tiling(e, t);
    if (g->n_scalars) print_scalars(e, g);
    rush_c_say(e, "    char *const bases[] = {\n");
    for (int k = 0; k < t->n_accesses; k++) {
        rush_c_say(e, "        %a,\n", targets ? targets[k] : g->memrefs[k].operand);
        bytes += rush_uses_scratch(&t->accesses[k]) ? rush_block_bytes(t) : 0;
    }
    rush_c_say(e, "    };\n    const rush_tile_job job = {&tiling, &kernels_%s, loop_%d_%s, NULL, %s, bases};\n",
               suffix, loop_of(e, g), suffix, g->n_scalars ? "scalars" : "NULL");
    rush_c_say(e, "    char *const scratch = %a;\n", rush_c_room(e, bytes));
}

void rush_c_epilogue(rush_emitter *e, const rush_fusion_group *g, rush_operand matrix) {
    print_tile_job(e, g, NULL);
    rush_c_say(e, "    const epilogue_job epilogue = {&job, %a, scratch};\n", matrix);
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
    print_tile_job(e, g, targets);
    rush_c_say(e, "    run_tiles(&job, scratch);\n    return 0;\n");
    rush_c_call(e);
    for (int k = g->n_loads; k < t->n_accesses; k++) {
        const partial_results results = {.group = g, .access = k};
        if (g->memrefs[k].pieces > 1)
            rush_print_launches(e, (rush_launcher){.driver = finish_reduction,
                                                   .context = &results,
                                                   .operands = (rush_operand[]){g->memrefs[k].operand, targets[k]}});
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

// Dimensions beyond a tiling's are a loop around it.
static void print_outer_loop(rush_emitter *e, const walk *w, const rush_access *accesses) {
    const rush_ints outer = {w->shape + RUSH_TILE_DIMS, w->ndim - RUSH_TILE_DIMS};
    rush_c_say(e, "    for (int64_t i = 0; i < %n; i++) {\n        char *const moved[] = {\n",
               rush_product(outer.items, outer.count));
    for (int k = 0; k < w->count; k++)
        rush_c_say(e, "            bases[%d] + %n * offset_at(i, %d, (const int64_t[])%l, (const int64_t[])%l),\n", k,
                   accesses[k].size, outer.count, outer, (rush_ints){w->strides[k] + RUSH_TILE_DIMS, outer.count});
    rush_c_say(
        e, "        };\n        run_tiles(&(rush_tile_job){&tiling, job.kernels, job.inner, NULL, job.scalars, moved}, "
           "scratch);\n    }\n");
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
    print_tile_job(e, &g, NULL);
    if (w.ndim == g.tiling.ndim) rush_c_say(e, "    run_tiles(&job, scratch);\n");
    else print_outer_loop(e, &w, accesses);
    rush_c_say(e, "    return 0;\n");
    rush_c_call(e);
}

// ---- The plan

void rush_print_stages(rush_emitter *e, const rush_plan *plan) {
    const int64_t scratch_start = e->scratch_end;
    for (const rush_stage *s = plan->stages; s < plan->stages + plan->n_stages && !rush_pending(); s++) {
        rush_scope scope = rush_open();
        e->scratch_end = scratch_start;
        if (!s->call) print_group(e, s->group);
        else if (s->call->kind == RUSH_IR_MATMUL) rush_print_product(e, s->call, s->group);
        else rush_print_call(e, s->call);
        rush_leave(scope);
    }
}
