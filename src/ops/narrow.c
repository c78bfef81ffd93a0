// Logic on bool tensors, a byte at a time.
#include "ops/masks.h"

#include "base/pool.h"

typedef struct {
    const rush_op *op;
    const uint8_t *a, *b;
    uint8_t *out;
    int64_t count, period;  // b repeats after that many bytes
} mask_job;

enum { PIECE = 4096 };

static void combine_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const mask_job j = *(const mask_job *)context;
    end = rush_smaller(end * PIECE, j.count);
    for (int64_t at = begin * PIECE, n; at < end; at += n) {
        const uint8_t *a = j.a + at, *b = j.b + at % j.period;
        uint8_t *out = j.out + at;
        n = rush_smaller(end - at, j.period - at % j.period);
        for (int64_t i = 0; j.op == &rush_op_bitwise_and && i < n; i++) out[i] = (a[i] != 0) & (b[i] != 0);
        for (int64_t i = 0; j.op == &rush_op_bitwise_or && i < n; i++) out[i] = (a[i] | b[i]) != 0;
        for (int64_t i = 0; j.op == &rush_op_bitwise_xor && i < n; i++) out[i] = (a[i] != 0) ^ (b[i] != 0);
    }
}

// Whether t broadcasts to `out` only by being repeated whole.
static bool repeats_whole(const rush_tensor *t, const rush_tensor *out) {
    int first = 0;
    while (first < t->ndim && t->shape[first] == 1) first++;
    int ndim = t->ndim - first;
    return t->contiguous && t->numel == rush_product(out->shape + out->ndim - ndim, ndim);
}

bool rush_combine_masks(const rush_call *c) {
    if (c->op != &rush_op_bitwise_and && c->op != &rush_op_bitwise_or && c->op != &rush_op_bitwise_xor) return false;
    bool swapped = c->in[0]->numel < c->in[1]->numel;
    rush_tensor *a = c->in[swapped], *b = c->in[!swapped], *out = c->out[0];
    if (!out->contiguous || !a->contiguous || a->numel != out->numel || !repeats_whole(b, out) ||
        (b->numel > 1 && b->numel < 16))
        return false;
    uint8_t copies[PIECE];
    mask_job job = {c->op, rush_read(a), rush_read(b), rush_write(out), out->numel, b->numel};
    if (b->numel == 1) job.b = memset(copies, *job.b, rush_smaller(out->numel, PIECE)), job.period = PIECE;
    rush_parallel(rush_ceil_div(out->numel, PIECE), PIECE / 4, 0, combine_pieces, &job);
    return true;
}
