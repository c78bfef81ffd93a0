// Reversing the order of elements along dimensions.
#include "base/pool.h"
#include "call/batching.h"

// Both arrays are packed as [outer, length] blocks.
typedef struct {
    const char *in;
    char *out;
    int64_t length, bytes;
} reversal;

// The compiler vectorises this for a known size.
static inline __attribute__((always_inline)) void take_reversed(char *restrict to, const char *restrict last,
                                                                int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * bytes, last - i * bytes, bytes);
}

static void reverse_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
    const reversal r = *(const reversal *)context;
    for (int64_t first = begin % r.length, count; begin < end; begin += count, first = 0) {
        count = rush_smaller(r.length - first, end - begin);
        const char *last = r.in + (begin - first + r.length - 1 - first) * r.bytes;
        char *to = r.out + begin * r.bytes;
        if (r.bytes == 1) take_reversed(to, last, count, 1);
        else if (r.bytes == 2) take_reversed(to, last, count, 2);
        else if (r.bytes == 4) take_reversed(to, last, count, 4);
        else if (r.bytes == 8) take_reversed(to, last, count, 8);
        else take_reversed(to, last, count, r.bytes);
    }
}

static bool flip_shape(const rush_call *c) {
    return rush_wrap_dim(((const prim_flip_attrs *)c->attrs)->dim, c->in[0]->ndim) >= 0 &&
           rush_give(c, rush_new_like(c->in[0]));
}

static void flip_run(const rush_call *c) {
    rush_tensor *out = c->out[0];
    const int d = rush_wrap_dim(((const prim_flip_attrs *)c->attrs)->dim, out->ndim);
    const int64_t length = rush_length(out, d), blocks = rush_product(out->shape, d) * length,
                  block = out->numel / blocks;
    const reversal r = {rush_packed_data(c->in[0], out->dtype), rush_write(out), length,
                        block * rush_element_size(out)};
    rush_parallel(blocks, block + (block > 1 ? 6 : 0), 0, reverse_blocks, &r);
}

static rush_tensor *flip_vjp(const rush_pullback *p, int input) {
    return rush_prim_flip(p->grad, ((const prim_flip_attrs *)p->attrs)->dim);
}
RUSH_OP(prim_flip, "flip(Tensor input, int dim) [private]", .node = "FlipBackward0", .takes_complex = true,
        .shape = flip_shape, .run = flip_run, .vjp = flip_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting);

static rush_tensor *flip(const rush_call *c) {
    rush_ints dims = ((const flip_attrs *)c->attrs)->dims;
    rush_tensor *t = c->in[0];
    uint64_t set = 0;
    if (dims.count && !rush_dim_set(dims, t->ndim, &set)) return NULL;
    for (int d = 0; d < c->in[0]->ndim; d++) {
        if (set >> d & 1) t = rush_prim_flip(t, d);
    }
    return t == c->in[0] ? rush_clone(t) : rush_ordered_like(t, c->in[0]);
}
RUSH_OP(flip, "flip(Tensor input, int[] dims)", .node = "FlipBackward0", .compose = flip, .takes_complex = true);
