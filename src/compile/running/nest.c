// Running a loop nest: its chunks on the pool, and each one's steps in turn.
#include <math.h>

#include "base/pool.h"
#include "compile/nests/nest.h"
#include "compile/running/opaque_nodes.h"
#include "ops/drivers/reduce.h"

typedef struct {
    const rush_nest *nest;
    const rush_kernel_set *kernels;
    int64_t size;  // of an element
    char *const *bases;
    char *numbers, *totals;
} nest_job;

typedef struct {
    const nest_job *job;
    char *scratch;
    int64_t chunk, first_row, rows;
} tile;

static char *resolve(const tile *t, const rush_pointer *p) {
    switch (p->space) {
        case RUSH_IN_PLAN: return t->job->bases[p->index] + (p->offset + t->first_row * p->per_row);
        case RUSH_IN_THREAD: return t->scratch + p->offset;
        case RUSH_IN_NUMBERS: return t->job->numbers + p->offset;
        default: return t->job->totals + p->offset + t->chunk * p->per_chunk;
    }
}

// ---- Steps

static void clear(const tile *t, const rush_nest_step *step, char *array) {
    static const double identities[] = {
        [RUSH_SUM] = 0, [RUSH_PRODUCT] = 1, [RUSH_MAXIMUM] = -INFINITY, [RUSH_MINIMUM] = INFINITY};
    const double wide = identities[step->reducer];
    const float narrow = (float)wide;
    t->job->kernels->fill(array, t->job->size == sizeof wide ? (const void *)&wide : &narrow, step->loops.sizes[0]);
}

static void move_patch(const nest_job *job, const rush_nest_step *step, char *near, int64_t pitch, rush_patch far) {
    // Rows that are not packed could only be scattered one by one. The far side is packed, so it can gather them.
    if (step->kind == RUSH_UNPACK && far.dtype == job->nest->compute && far.rows > 1 && far.row_stride == 1 &&
        far.column_stride == far.rows) {
        const rush_patch turned = {.data = near,
                                   .dtype = far.dtype,
                                   .rows = far.columns,
                                   .columns = far.rows,
                                   .row_stride = 1,
                                   .column_stride = pitch};
        job->kernels->gather(far.data, &turned);
        return;
    }
    const int64_t calls = pitch == far.columns ? 1 : far.rows;
    far.rows /= calls;
    for (int64_t r = 0; r < calls; r++) {
        rush_patch row = far;
        row.data = (char *)far.data + r * far.row_stride * rush_dtypes[far.dtype].size;
        if (step->kind == RUSH_PACK) job->kernels->gather(near + r * pitch * job->size, &row);
        else job->kernels->scatter(&row, near + r * pitch * job->size);
    }
}

// The last two loops are a patch.
static void transfer(const tile *t, const rush_nest_step *step, char *const *pointers) {
    const rush_loops *loops = &step->loops;
    const int last = rush_lane_loop(loops);
    const rush_dtype dtype = rush_dtype_at(step, &step->far);
    int64_t low[RUSH_AXES], high[RUSH_AXES], at[RUSH_AXES];
    for (int l = 0; l <= last; l++) {
        rush_clip_loop(loops, &step->box, l, t->first_row, t->rows, &low[l], &high[l]);
        if (low[l] >= high[l]) return;
        at[l] = low[l];
    }
    for (int moving = 0; moving >= 0;) {
        int64_t near = 0, far = 0;
        for (int l = 0; l <= last; l++) {
            near += at[l] * step->near.strides[l];
            far += at[l] * step->far.strides[l];
        }
        move_patch(t->job, step, pointers[step->near.pointer] + near * t->job->size,
                   last ? step->near.strides[last - 1] : 0,
                   (rush_patch){.data = pointers[step->far.pointer] + far * rush_dtypes[dtype].size,
                                .dtype = dtype,
                                .rows = last ? high[last - 1] - low[last - 1] : 1,
                                .columns = high[last] - low[last],
                                .row_stride = last ? step->far.strides[last - 1] : 0,
                                .column_stride = step->far.strides[last]});
        for (moving = last - 2; moving >= 0 && ++at[moving] == high[moving]; moving--) at[moving] = low[moving];
    }
}

static void multiply(const tile *t, const rush_nest_step *step, char *const *pointers) {
    rush_gemm g = step->gemm;
    *(step->loops.rows ? &g.k : &g.m) = t->rows;
    g.a.data = pointers[0];
    g.b.data = pointers[1];
    g.c = pointers[2];
    g.addend = step->n_pointers > 3 ? pointers[3] : NULL;
    g.by_dots = rush_suits_dots(&g);
    t->job->kernels->gemm(&g, t->scratch + t->job->nest->local_bytes);
}

static void run_steps(const tile *t, rush_moment moment) {
    const rush_nest *nest = t->job->nest;
    char *pointers[RUSH_MOST_POINTERS];
    for (const rush_nest_step *step = nest->steps[moment]; step; step = step->next) {
        pointers[0] = resolve(t, step->pointers);
        for (int k = 1; k < step->n_pointers; k++) pointers[k] = resolve(t, &step->pointers[k]);
        rush_sweep_code *code = atomic_load_explicit(&step->code, memory_order_acquire);
        if (code) code(pointers, t->first_row, t->rows);
        else if (step->kind == RUSH_SWEEP)
            rush_interpret_sweep(step, nest->compute, pointers, t->first_row, t->rows, t->scratch + nest->local_bytes);
        else if (step->kind == RUSH_MULTIPLY) multiply(t, step, pointers);
        else if (step->kind == RUSH_CLEAR) clear(t, step, pointers[0]);
        else transfer(t, step, pointers);
    }
}

// ---- The nest

static void run_chunks(const void *context, int64_t begin, int64_t end, void *scratch) {
    tile t = {.job = context, .scratch = scratch};
    const rush_nest *nest = t.job->nest;
    run_steps(&t, RUSH_STARTING);
    for (t.chunk = begin; t.chunk < end; t.chunk++) {
        const int64_t last_row = rush_smaller((t.chunk + 1) * nest->chunk_rows, nest->rows);
        run_steps(&t, RUSH_OPENING);
        for (t.first_row = t.chunk * nest->chunk_rows; t.first_row < last_row; t.first_row += t.rows) {
            t.rows = rush_smaller(nest->tile_rows, last_row - t.first_row);
            run_steps(&t, RUSH_EACH_TILE);
        }
        run_steps(&t, RUSH_CLOSING);
    }
}

static void combine(const nest_job *job, const rush_nest_total *total) {
    const rush_nest *nest = job->nest;
    char *result = job->bases[total->buffer];
    const bool converts = total->dtype != nest->compute;
    const void *wide = rush_reduce_run(total->reducer, nest->compute, converts ? NULL : result,
                                       job->totals + total->offset, 1, nest->chunks, total->numel);
    if (!converts || rush_pending()) return;
    job->kernels->scatter(
        &(rush_patch){.data = result, .dtype = total->dtype, .rows = 1, .columns = total->numel, .column_stride = 1},
        wide);
}

void rush_run_nest(const rush_plan_memory *m, const rush_nest *nest) {
    enum { UNITS_AN_INSTRUCTION = 2 };  // of the pool's
    rush_scope scope = rush_open();
    nest_job job = {.nest = nest,
                    .kernels = rush_kernels(nest->compute),
                    .size = rush_dtypes[nest->compute].size,
                    .bases = m->bases};
    job.totals = rush_scratch(nest->total_bytes + (nest->n_numbers + 1) * job.size, 1);
    if (job.totals) {
        job.numbers = job.totals + nest->total_bytes;
        for (int i = 0; i < nest->n_numbers; i++)
            rush_read_scalar(m, job.numbers + i * job.size, nest->compute, &nest->numbers[i]);
        rush_parallel(nest->chunks, (int64_t)(nest->work / (double)nest->chunks) * UNITS_AN_INSTRUCTION + 1,
                      (size_t)(nest->local_bytes + nest->helper_bytes), run_chunks, &job);
    }
    for (const rush_nest_total *total = nest->totals; total && !rush_pending(); total = total->next)
        combine(&job, total);
    rush_leave(scope);
}
