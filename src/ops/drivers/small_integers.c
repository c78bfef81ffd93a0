// The driver under the loops of kernels/pointwise/small_integers.h.
#include "ops/drivers/small_integers.h"

#include "base/pool.h"

rush_narrow_loop *rush_find_narrow_loop(const rush_op *op, rush_dtype dtype) {
    return op->narrow_loops && dtype <= RUSH_INT32 ? op->narrow_loops[rush_isa_row][dtype - RUSH_BOOL] : NULL;
}

enum { PIECE = 1024, SHORT_PERIOD = 16 };

typedef struct {
    rush_narrow_loop *loop;
    const char *in[2];
    char *out;
    int64_t periods[2];  // each operand repeats after that many elements
    int64_t count, size, out_size;
} narrow_job;

static void map_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const narrow_job j = *(const narrow_job *)context;
    end = rush_smaller(end * PIECE, j.count);
    for (int64_t at = begin * PIECE, n; at < end; at += n) {
        const int64_t a = at % j.periods[0], b = at % j.periods[1];
        n = rush_smaller(end - at, rush_smaller(j.periods[0] - a, j.periods[1] - b));
        j.loop(n, j.out + at * j.out_size, j.in[0] + a * j.size, j.in[1] + b * j.size);
    }
}

// Whether t broadcasts to `out` only by being repeated whole.
static bool repeats_whole(const rush_tensor *t, const rush_tensor *out) {
    int first = 0;
    while (first < t->ndim && t->shape[first] == 1) first++;
    int ndim = t->ndim - first;
    return t->contiguous && t->numel == rush_product(out->shape + out->ndim - ndim, ndim) &&
           (t->numel == 1 || t->numel == out->numel || t->numel >= SHORT_PERIOD);
}

bool rush_map_narrow(const rush_op *op, rush_tensor *out, rush_tensor *const *in) {
    narrow_job job = {.loop = rush_find_narrow_loop(op, in[0]->dtype), .count = out->numel};
    if (!job.loop || in[0]->dtype != in[1]->dtype || !out->contiguous || !repeats_whole(in[0], out) ||
        !repeats_whole(in[1], out))
        return false;
    job.out = rush_write(out);
    job.size = rush_element_size(in[0]);
    job.out_size = rush_element_size(out);
    _Alignas(64) char copies[2][PIECE * sizeof(int32_t)];
    for (int k = 0; k < 2; k++) {
        job.in[k] = rush_read(in[k]);
        job.periods[k] = in[k]->numel;
        if (in[k]->numel > 1) continue;
        job.in[k] = memcpy(copies[k], job.in[k], job.size);
        for (; job.periods[k] < rush_smaller(job.count, PIECE); job.periods[k] *= 2)
            memcpy(copies[k] + job.periods[k] * job.size, copies[k], job.periods[k] * job.size);
    }
    rush_parallel(rush_ceil_div(job.count, PIECE), PIECE * job.size / 4, 0, map_pieces, &job);
    return true;
}
