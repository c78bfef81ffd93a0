// The random ops that are composed from the primitives in primitives.c.
#include "autograd/autograd.h"
#include "call/common.h"

// A tensor of this shape and dtype that takes no memory, for a primitive to imitate.
static rush_tensor *model(rush_ints size, rush_dtype dtype) {
    return rush_count_elements(size) < 0
               ? NULL
               : rush_expand(rush_empty_with((rush_ints){0}, dtype, RUSH_CONTIGUOUS_FORMAT), size);
}

static rush_tensor *model_like(rush_tensor *t, rush_dtype dtype, rush_memory_format format) {
    return !dtype && format == RUSH_PRESERVE_FORMAT ? t : rush_empty_like_with(t, dtype, format);
}

static rush_tensor *rand_(const rush_call *c) {
    const rand_attrs *a = c->attrs;
    return rush_uniform_with(model(a->size, a->dtype), 0, 1, a->generator);
}
RUSH_OP(rand, "rand(int[] size, *, Generator? generator=None, Dtype? dtype=None) [factory]", .compose = rand_,
        .takes_complex = true);

static rush_tensor *rand_like(const rush_call *c) {
    const rand_like_attrs *a = c->attrs;
    return rush_uniform_with(model_like(c->in[0], a->dtype, a->memory_format), 0, 1, a->generator);
}
RUSH_OP(
    rand_like,
    "rand_like(Tensor input, *, Generator? generator=None, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
    .compose = rand_like, .takes_complex = true);

static rush_tensor *randn(const rush_call *c) {
    const randn_attrs *a = c->attrs;
    return rush_gaussian_with(model(a->size, a->dtype), 0, 1, a->generator);
}
RUSH_OP(randn, "randn(int[] size, *, Generator? generator=None, Dtype? dtype=None) [factory]", .compose = randn,
        .takes_complex = true);

static rush_tensor *randn_like(const rush_call *c) {
    const randn_like_attrs *a = c->attrs;
    return rush_gaussian_with(model_like(c->in[0], a->dtype, a->memory_format), 0, 1, a->generator);
}
RUSH_OP(
    randn_like,
    "randn_like(Tensor input, *, Generator? generator=None, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
    .compose = randn_like, .takes_complex = true);

// ---- Integers

static rush_tensor *randint(const rush_call *c) {
    const randint_attrs *a = c->attrs;
    return rush_randint_between_with(0, a->high, a->size, a->generator, a->dtype);
}
RUSH_OP(randint, "randint(int high, int[] size, *, Generator? generator=None, Dtype? dtype=None) [factory]",
        .compose = randint);

static rush_tensor *randint_between(const rush_call *c) {
    const randint_between_attrs *a = c->attrs;
    return rush_integers_with(model(a->size, rush_dtype_or(a->dtype, RUSH_INT64)), a->low, a->high, a->generator);
}
RUSH_OP(randint_between,
        "randint(int low, int high, int[] size, *, Generator? generator=None, Dtype? dtype=None) [factory]",
        .compose = randint_between);

static rush_tensor *randint_like(const rush_call *c) {
    const randint_like_attrs *a = c->attrs;
    return rush_randint_like_between_with(c->in[0], 0, a->high, a->generator, a->dtype, a->memory_format);
}
RUSH_OP(
    randint_like,
    "randint_like(Tensor input, int high, *, Generator? generator=None, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
    .compose = randint_like);

static rush_tensor *randint_like_between(const rush_call *c) {
    const randint_like_between_attrs *a = c->attrs;
    return rush_integers_with(model_like(c->in[0], a->dtype, a->memory_format), a->low, a->high, a->generator);
}
RUSH_OP(
    randint_like_between,
    "randint_like(Tensor input, int low, int high, *, Generator? generator=None, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
    .compose = randint_like_between);

// ---- Normal and Bernoulli, with parameters that may be tensors

static rush_tensor *normal_of_size(const rush_call *c) {
    const normal_of_size_attrs *a = c->attrs;
    return rush_gaussian_with(model(a->size, a->dtype), a->mean, a->std, a->generator);
}
RUSH_OP(normal_of_size,
        "normal(float mean, float std, int[] size, *, Generator? generator=None, Dtype? dtype=None) [factory]",
        .compose = normal_of_size);

// As in PyTorch, the sample is not reparameterised: its gradient is zero.
static rush_tensor *normal(const rush_call *c) {
    rush_tensor *mean = c->in[0], *std = c->in[1];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(mean));
    bool readable = !std->batched && !rush_is_meta(std) && rush_may_read_values();
    if (!rush_broadcast(&shape, rush_shape_of(std)) ||
        !RUSH_REQUIRE(!readable || rush_item_int(rush_all(rush_ge(std, rush_integer(0)))),
                      "all elements of std must be >= 0"))
        return NULL;
    rush_tensor *noise = rush_gaussian_with(model(rush_ints_of(&shape), rush_result_type(c->in, 2)), 0, 1,
                                            ((const normal_attrs *)c->attrs)->generator);
    const bool is_plain = rush_is_plain_eager() && !rush_may_differentiate(mean) && !rush_may_differentiate(std);
    rush_tensor *sample =
        rush_invoke(&(rush_call){.op = &rush_op_prim_add_scaled,
                                 .in = (rush_tensor *[]){mean, noise, std},
                                 .n_in = 3,
                                 .dest = is_plain && mean->contiguous && std->contiguous ? noise : NULL});
    return rush_may_differentiate(sample) ? rush_prim_where(rush_detach(sample), sample, rush_boolean(true)) : sample;
}
RUSH_OP(normal, "normal(Operand mean, Operand std, *, Generator? generator=None) [function]", .compose = normal);

static rush_tensor *bernoulli(const rush_call *c) {
    rush_tensor *t = c->in[0], *p = c->in[1];
    bool in_place = c->dest == t;
    p = !p ? (in_place ? rush_number(0.5) : t) : p->is_number ? rush_number(rush_item(p)) : p;
    if (!in_place) t = model(rush_shape_of(t), (c->dest ? c->dest : t)->dtype);
    return rush_finish(c, &rush_op_prim_bernoulli, RUSH_LIST(t, p),
                       &(prim_bernoulli_attrs){((const bernoulli_attrs *)c->attrs)->generator});
}
RUSH_OP(bernoulli, "bernoulli(Tensor input, Operand? p=None, *, Generator? generator=None) [inplace]",
        .compose = bernoulli, .works_inplace = true);

static rush_tensor *dropout(const rush_call *c) {
    const dropout_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!RUSH_CHECK(a->p >= 0 && a->p <= 1, RUSH_VALUE_ERROR, "the dropout probability must be between 0 and 1, not %g",
                    a->p))
        return NULL;
    if (!a->train || a->p == 0 || !x->numel) return x;
    if (!rush_require_float(x)) return NULL;
    rush_tensor *keep = rush_number(1 - a->p);
    rush_tensor *factors = a->p == 1 ? rush_integer(0) : rush_div_(rush_prim_bernoulli(x, keep, NULL), keep);
    return rush_finish(c, &rush_op_mul, RUSH_LIST(x, factors), NULL);
}
RUSH_OP(dropout, "dropout(Tensor input, float p, bool train) [function inplace]", .takes_complex = true,
        .compose = dropout, .works_inplace = true);
