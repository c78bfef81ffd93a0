// Running a plan's stages.
#include "base/pool.h"
#include "compile/running/jit.h"
#include "compile/running/opaque_nodes.h"
#include "ops/drivers/gemm.h"
#include "ops/drivers/reduce.h"
#include "compile/nests/nest.h"

// ---- A group

typedef struct {
    rush_tile_job tiles;
    const char *product;  // where the matrix starts, for an epilogue
    char *bases[RUSH_MOST_ACCESSES];
    _Alignas(8) char scalars[RUSH_MOST_ACCESSES * sizeof(double)];
} group_job;

void rush_read_scalar(const rush_plan_memory *m, void *to, rush_dtype compute, const rush_operand *o) {
    const void *from = rush_operand_address(m, o);
    const rush_dtype dtype = o->dtype;
    if (compute == RUSH_FLOAT32 && dtype == RUSH_FLOAT64) *(float *)to = (float)*(const double *)from;
    else if (compute == RUSH_FLOAT32 && dtype == RUSH_FLOAT32) *(float *)to = *(const float *)from;
    else if (compute == RUSH_FLOAT32 && dtype == RUSH_INT64) *(float *)to = (float)*(const int64_t *)from;
    else
        rush_kernels(compute)->gather(to, &(rush_patch){.data = (void *)from, .dtype = dtype, .rows = 1, .columns = 1});
}

static void prepare(group_job *job, const rush_plan_memory *m, const rush_fusion_group *g) {
    rush_inner_loop *inner = atomic_load_explicit(&g->inner, memory_order_acquire);
    const rush_tiling *t = inner == rush_interpret ? &g->interpreter_tiling : &g->tiling;
    job->tiles = (rush_tile_job){.tiling = t,
                                 .kernels = rush_kernels(t->compute),
                                 .inner = inner,
                                 .program = g,
                                 .scalars = job->scalars,
                                 .bases = job->bases};
    for (int i = 0; i < g->n_scalars; i++) rush_read_scalar(m, job->scalars + i * t->size, t->compute, &g->scalars[i]);
    for (int k = 0; k < t->n_accesses; k++) {
        const rush_memref *b = &g->memrefs[k];
        job->bases[k] = b->pieces > 1 ? rush_scratch(b->outer * b->pieces * b->inner, t->size)
                                      : rush_operand_address(m, &b->operand);
    }
}

// Not inlined, so that the stages of a parallel group have small frames.
__attribute__((noinline)) static void run_some_tiles(const void *job, int64_t begin, int64_t end, void *unused) {
    _Alignas(64) char scratch[RUSH_TILE_SCRATCH];
    rush_run_tiles(job, begin, end, scratch);
}

static void run_group(const rush_plan_memory *m, const rush_fusion_group *g) {
    rush_scope scope = rush_open();
    group_job job;
    prepare(&job, m, g);
    const rush_tiling *t = job.tiles.tiling;
    static const int64_t no_steps[RUSH_MOST_ACCESSES];
    if (g->is_one_row) job.tiles.inner(g, 1, t->shape[0] * t->shape[1], job.bases, no_steps, job.scalars);
    else if (t->tiles == 1) run_some_tiles(&job, 0, 1, NULL);
    else rush_parallel(t->tiles, t->tile_columns * t->tile_rows * g->cost, 0, run_some_tiles, &job);
    if (rush_thread.owned_count == scope.height_) return;
    for (int k = g->n_loads; k < t->n_accesses && !rush_pending(); k++) {
        const rush_memref *b = &g->memrefs[k];
        if (b->pieces > 1)
            rush_reduce_run(t->accesses[k].reducer, t->compute, rush_operand_address(m, &b->operand), job.bases[k],
                            b->outer, b->pieces, b->inner);
    }
    rush_leave(scope);
}

// ---- A matrix product

static void run_epilogue(const void *context, const void *corner, int64_t rows, int64_t columns) {
    _Alignas(64) char scratch[RUSH_TILE_SCRATCH];
    const group_job *job = context;
    const rush_tiling *t = job->tiles.tiling;
    int64_t start = ((const char *)corner - job->product) / t->size;
    rush_run_rectangle(&job->tiles, start / t->shape[0], rows, start % t->shape[0], columns, scratch);
}

static void find_arrays_beside(rush_epilogue *epilogue, const group_job *job) {
    const rush_tiling *t = job->tiles.tiling;
    for (int k = 0, found = 0; k < t->n_accesses && found < RUSH_LENGTH(epilogue->beside); k++) {
        const intptr_t distance = (intptr_t)job->bases[k] - (intptr_t)job->product;
        if (t->accesses[k].mode == RUSH_DIRECT && t->accesses[k].strides[1] == t->shape[0] && distance &&
            distance != epilogue->beside[0])
            epilogue->beside[found++] = distance;
    }
}

static void run_product(const rush_plan_memory *m, const rush_ir_node *node, const rush_fusion_group *epilogue) {
    rush_scope scope = rush_open();
    rush_gemm g = *node->gemm;
    g.a.data = rush_operand_address(m, &node->in[0]);
    g.b.data = rush_operand_address(m, &node->in[1]);
    g.c = rush_operand_address(m, node->out);
    g.addend = node->n_in > 2 ? rush_operand_address(m, &node->in[2]) : NULL;
    group_job job;
    if (epilogue) {
        prepare(&job, m, epilogue);
        job.product = g.c;
        g.epilogue = (rush_epilogue){run_epilogue, &job, epilogue->cost};
        find_arrays_beside(&g.epilogue, &job);
    }
    if (node->is_small && !epilogue && !rush_thread.gathering) rush_multiply_small(node->compute, &g);
    else rush_multiply(node->compute, g, 1, NULL, NULL);
    if (rush_thread.owned_count != scope.height_) rush_leave(scope);
}

// ---- The plan

static size_t table_bytes(const rush_plan *plan) {
    return rush_round_up(rush_count_plan_buffers(plan) * sizeof(char *) + 1, 64);
}
// The allocator aligns only what is larger than its small sizes.
static size_t workspace_bytes(const rush_plan *plan) {
    return rush_larger(table_bytes(plan) + plan->arena_bytes, 2048);
}

char **rush_new_workspace(const rush_plan *plan) {
    char **bases = rush_alloc(workspace_bytes(plan));
    for (int i = 0; bases && i < rush_count_plan_buffers(plan); i++) {
        if (plan->buffers[i].arena_offset >= 0)
            bases[i] = (char *)bases + table_bytes(plan) + plan->buffers[i].arena_offset;
    }
    return bases;
}

void rush_free_workspace(const rush_plan *plan, char **bases) { rush_free(bases, workspace_bytes(plan)); }

static inline void run_stage(const rush_plan_memory *m, const rush_stage *s) {
    if (!s->call) run_group(m, s->group);
    else if (s->call->kind == RUSH_IR_MATMUL) run_product(m, s->call, s->group);
    else if (s->call->nest) rush_run_nest(m, s->call->nest);
    else rush_run_node(m, s->call);
}

static void run_in_parallel_group(const void *context, int index) {
    const rush_plan_memory *m = context;
    run_stage(m, m->parallel_group + index);
}

enum { LONG_PLAN = 64 };

// A long plan of small stages outgrows the cache, and would spend its time waiting for its own description.
static void prefetch_stages(const rush_stage *next, const rush_stage *after) {
    if (after->call) {
        __builtin_prefetch(after->call);
        __builtin_prefetch(&after->call->gemm);
    }
    for (size_t at = 0; after->group && at < sizeof(rush_fusion_group); at += 64)
        __builtin_prefetch((const char *)after->group + at);
    const rush_ir_node *node = next->call;
    for (int k = 0; node && k < 4; k++) __builtin_prefetch(node->in + k);
    if (node && node->gemm) {
        __builtin_prefetch(node->gemm);
        __builtin_prefetch(&node->gemm->epilogue);
    }
    const rush_fusion_group *g = next->group;
    if (!g) return;
    __builtin_prefetch(g->scalars);
    __builtin_prefetch(g->instructions);
    for (int k = 0; k < rush_smaller(g->tiling.n_accesses, 4); k++) {
        __builtin_prefetch(&g->memrefs[k]);
        __builtin_prefetch(&g->memrefs[k].pieces);
    }
}

bool rush_run_stages(const rush_plan *plan, char *const *bases, const int64_t *numbers, int begin, int end) {
    const char *op_name = rush_thread.op_name;
    const unsigned keys = rush_thread.dispatch.keys;
    rush_thread.dispatch.keys &= RUSH_KEY_META;
    rush_plan_memory m = {.bases = bases, .numbers = numbers};
    for (const rush_stage *s = plan->stages + begin; s < plan->stages + end && !rush_pending(); s++) {
        if (plan->n_stages > LONG_PLAN && s + 2 < plan->stages + plan->n_stages) prefetch_stages(s + 1, s + 2);
        if (!s->n_parallel) {
            run_stage(&m, s);
        } else {
            m.parallel_group = s;
            rush_run_together(1 + s->n_parallel, run_in_parallel_group, &m);
            s += s->n_parallel;
        }
    }
    rush_thread.op_name = op_name;
    rush_thread.dispatch.keys = keys;
    return !rush_pending();
}

bool rush_run_plan(rush_plan *plan, char **bases, const int64_t *numbers) {
    if (plan->fused_work) rush_tier_up(plan);
    return rush_run_stages(plan, bases, numbers, 0, plan->n_stages);
}
