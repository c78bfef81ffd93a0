// Reversing the order of elements along dimensions.
#include "call/batching.h"
#include "kernels/indexing/flip.h"
#include "tensor/launch.h"

static bool flip_shape(const rush_call *c) {
    return rush_wrap_dim(((const prim_flip_attrs *)c->attrs)->dim, c->in[0]->ndim) >= 0 &&
           rush_give(c, rush_new_like(c->in[0]));
}

static void flip_run(const rush_call *c) {
    rush_tensor *out = c->out[0];
    const int d = rush_wrap_dim(((const prim_flip_attrs *)c->attrs)->dim, out->ndim);
    const int64_t length = rush_length(out, d), blocks = rush_product(out->shape, d) * length,
                  block = out->numel / blocks;
    const rush_flip_args a = {.in = rush_packed_data(c->in[0], out->dtype),
                              .out = rush_write(out),
                              .length = length,
                              .bytes = block * rush_element_size(out)};
    rush_launch(&rush_kernel_flip, out->dtype, &a, (rush_work){.items = blocks, .cost = block + (block > 1 ? 6 : 0)});
}

static rush_tensor *flip_vjp(const rush_pullback *p, int input) {
    return rush_prim_flip(p->grad, ((const prim_flip_attrs *)p->attrs)->dim);
}
RUSH_OP(prim_flip, "flip(Tensor input, int dim) [private]", .node = "FlipBackward0", .takes_complex = true,
        .shape = flip_shape, .run = flip_run, .launches = true, .vjp = flip_vjp, .linear = RUSH_IN(0),
        .batch = rush_batch_shifting);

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
