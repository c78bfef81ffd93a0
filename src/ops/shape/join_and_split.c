// Tensors put together from others, cut into uneven pieces, or turned.
#include "call/common.h"
#include "ops/drivers/direct.h"

// ---- More dimensions

static int one_per_input(const rush_call *c) { return c->n_in; }

static rush_tensor *raised(rush_tensor *t, int ndim) {
    while (t && t->ndim < ndim) t = rush_unsqueeze(t, t->ndim == 2 ? -1 : 0);
    return t;
}
static rush_tensor *raise_all(const rush_call *c, int ndim) {
    for (int i = 0; i < c->n_in; i++) c->out[i] = raised(c->in[i], ndim);
    return c->n_in ? c->out[0] : NULL;
}

static rush_tensor *atleast_1d(const rush_call *c) { return raise_all(c, 1); }
RUSH_OP(atleast_1d, "atleast_1d(Tensor input) [function]", .takes_complex = true, .compose = atleast_1d);
RUSH_OP(atleast_1d_each, "atleast_1d(Tensor[] tensors) -> Tensor[] [function variadic]", .count = one_per_input,
        .takes_complex = true, .compose = atleast_1d);

static rush_tensor *atleast_2d(const rush_call *c) { return raise_all(c, 2); }
RUSH_OP(atleast_2d, "atleast_2d(Tensor input) [function]", .takes_complex = true, .compose = atleast_2d);
RUSH_OP(atleast_2d_each, "atleast_2d(Tensor[] tensors) -> Tensor[] [function variadic]", .count = one_per_input,
        .takes_complex = true, .compose = atleast_2d);

static rush_tensor *atleast_3d(const rush_call *c) { return raise_all(c, 3); }
RUSH_OP(atleast_3d, "atleast_3d(Tensor input) [function]", .takes_complex = true, .compose = atleast_3d);
RUSH_OP(atleast_3d_each, "atleast_3d(Tensor[] tensors) -> Tensor[] [function variadic]", .count = one_per_input,
        .takes_complex = true, .compose = atleast_3d);

// ---- Joining

static rush_tensor *dstack(const rush_call *c) {
    if (!RUSH_REQUIRE(c->n_in, "the list of tensors must be non-empty")) return NULL;
    return rush_cat_with(rush_atleast_3d_each((rush_list){c->in, c->n_in}), 2);
}
RUSH_OP(dstack, "dstack(Tensor[] tensors) [function]", .takes_complex = true, .compose = dstack);

static bool may_place_blocks(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t->ndim != 2 || t->dtype != c->in[0]->dtype || !rush_may_compute_directly(t)) return false;
    }
    return true;
}

static rush_tensor *place_blocks(const rush_call *c, int64_t columns) {
    int64_t rows = 0;
    for (int i = 0; i < c->n_in; i++) rows += c->in[i]->shape[0];
    rush_tensor *result = rush_zeros_with(RUSH_INTS(rows, columns), c->in[0]->dtype);
    for (int64_t i = 0, corner = 0; result && i < c->n_in; i++) {
        rush_tensor *block = c->in[i];
        rush_copy_data(rush_relayout(result, rush_shape_of(block), result->strides, corner), block);
        corner += block->shape[0] * columns + block->shape[1];
    }
    return result;
}

static rush_tensor *block_diag(const rush_call *c) {
    if (!c->n_in) return rush_zeros(RUSH_INTS(1, 0));
    rush_tensor **bands = rush_scratch(c->n_in, sizeof *bands);  // of rows: a block between zeros
    int64_t before = 0, after = 0;
    for (int i = 0; i < c->n_in; i++) {
        if (!RUSH_REQUIRE(c->in[i]->ndim <= 2, "tensor %d must have at most 2 dimensions, but has shape %s", i,
                          RUSH_SHAPE(c->in[i])))
            return NULL;
        after += rush_length(c->in[i], c->in[i]->ndim - 1);
    }
    if (may_place_blocks(c)) return place_blocks(c, after);
    for (int i = 0; bands && i < c->n_in; i++) {
        rush_tensor *block = raised(c->in[i], 2), *zero = rush_zeros_with((rush_ints){0}, c->in[i]->dtype);
        int64_t rows = rush_size(block, 0), columns = rush_size(block, 1);
        after -= columns;
        bands[i] = rush_cat_with(
            RUSH_LIST(rush_expand(zero, RUSH_INTS(rows, before)), block, rush_expand(zero, RUSH_INTS(rows, after))), 1);
        before += columns;
    }
    return rush_cat((rush_list){bands, c->n_in});
}
RUSH_OP(block_diag, "block_diag(Tensor[] tensors) [function variadic]", .node = "BlockDiagBackward0",
        .takes_complex = true, .compose = block_diag);

static rush_tensor *cartesian_prod(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        if (!rush_require_dims("each tensor", c->in[i], 1)) return NULL;
    }
    return c->n_in == 1 ? c->in[0]
                        : rush_flatten_with(rush_stack_with(rush_meshgrid((rush_list){c->in, c->n_in}), -1), 0, -2);
}
RUSH_OP(cartesian_prod, "cartesian_prod(Tensor[] tensors) [function variadic]", .takes_complex = true,
        .compose = cartesian_prod);

// Rows of r positions below n, in lexical order, each at least `gap` above the one before it.
static bool combination_indices_shape(const rush_call *c) {
    const combination_indices_attrs *a = c->attrs;
    const double pool = (double)a->n + (double)(a->r - 1) * (double)(1 - a->gap),
                 taken = fmin((double)a->r, pool - (double)a->r);
    double count = taken >= 0;
    for (double i = 1; i <= taken && count < 0x1p53; i++) count = round(count * (pool - taken + i) / i);
    return RUSH_REQUIRE(count < 0x1p40, "there are too many ways to choose %" PRId64 " of %" PRId64, a->r, a->n) &&
           rush_give(c, rush_new(RUSH_INTS((int64_t)count, a->r), NULL, RUSH_INT64));
}
static void combination_indices_run(const rush_call *c) {
    const combination_indices_attrs a = *(const combination_indices_attrs *)c->attrs;
    int64_t *row = rush_write(c->out[0]), *end = row + c->out[0]->numel;
    for (int64_t j = 0; j < a.r; j++) row[j] = j * a.gap;
    for (row += a.r; row < end; row += a.r) {
        const int64_t *before = row - a.r;
        int64_t moving = a.r - 1;
        while (before[moving] == a.n - 1 - (a.r - 1 - moving) * a.gap) moving--;
        for (int64_t j = 0; j < a.r; j++) row[j] = j < moving ? before[j] : before[moving] + 1 + (j - moving) * a.gap;
    }
}
RUSH_OP(combination_indices, "combination_indices(int n, int r, int gap) [private]", .shape = combination_indices_shape,
        .run = combination_indices_run);

static rush_tensor *combinations(const rush_call *c) {
    const combinations_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!rush_require_dims("the input", t, 1) || !RUSH_REQUIRE(a->r >= 0, "r must be non-negative, not %" PRId64, a->r))
        return NULL;
    return a->r ? rush_take(t, rush_combination_indices(t->numel, a->r, !a->with_replacement))
                : rush_new_empty(t, RUSH_INTS(0));
}
RUSH_OP(combinations, "combinations(Tensor input, int r=2, bool with_replacement=False) [function]",
        .takes_complex = true, .compose = combinations);

// ---- Cutting. Unlike those of split, these pieces are ordinary views, which may be written.

static int section_count(int64_t sections) {
    return RUSH_REQUIRE(sections > 0, "the number of sections must be larger than 0, not %" PRId64, sections)
               ? rush_result_count(sections)
               : -1;
}

// At `cuts`, or with none into c->n_out pieces of which the first may be longer by one.
static rush_tensor *cut(const rush_call *c, int64_t dim, const int64_t *cuts) {
    if (!rush_require_at_least(c->in[0], 1)) return NULL;
    int64_t size = rush_size(c->in[0], dim), start = 0;
    for (int i = 0; i < c->n_out; i++) {
        int64_t end = i == c->n_out - 1 ? size : cuts ? cuts[i] : start + size / c->n_out + (i < size % c->n_out);
        c->out[i] = rush_slice(c->in[0], dim, start, end);
        start = end;
    }
    return c->out[0];
}

// The first attribute is the number of sections, or the list of cuts, in every signature below.
static int count_sections(const rush_call *c) { return section_count(*(const int64_t *)c->attrs); }
static int count_cuts(const rush_call *c) { return rush_result_count(((const rush_ints *)c->attrs)->count + 1ll); }

static rush_tensor *tensor_split(const rush_call *c) {
    return cut(c, ((const tensor_split_attrs *)c->attrs)->dim, NULL);
}
static rush_tensor *tensor_split_at(const rush_call *c) {
    const tensor_split_at_attrs *a = c->attrs;
    return cut(c, a->dim, a->indices.items);
}

static int count_by_tensor(const rush_call *c) {
    rush_tensor *how = c->in[1];
    if (!RUSH_REQUIRE(how->dtype == RUSH_INT64 && how->ndim <= 1,
                      "the sections or indices must be an int64 number or vector, but are %s of shape %s",
                      RUSH_DTYPE(how), RUSH_SHAPE(how)) ||
        !rush_require_unbatched("tensor_split", how))
        return -1;
    return how->ndim ? rush_result_count(how->numel + 1) : section_count(rush_item_int(how));
}
static rush_tensor *tensor_split_by(const rush_call *c) {
    const int64_t *cuts = c->in[1]->ndim ? rush_packed_data(c->in[1], RUSH_INT64) : NULL;
    return rush_pending() ? NULL : cut(c, ((const tensor_split_by_attrs *)c->attrs)->dim, cuts);
}
RUSH_OP(tensor_split_by, "tensor_split(Tensor input, Tensor tensor_indices_or_sections, int dim=0) -> Tensor[]",
        .count = count_by_tensor, .takes_complex = true, .compose = tensor_split_by);
RUSH_OP(tensor_split, "tensor_split(Tensor input, int sections, int dim=0) -> Tensor[]", .count = count_sections,
        .takes_complex = true, .compose = tensor_split);
RUSH_OP(tensor_split_at, "tensor_split(Tensor input, int[] indices, int dim=0) -> Tensor[]", .count = count_cuts,
        .takes_complex = true, .compose = tensor_split_at);

// Sections must be even here.
static rush_tensor *cut_along(const rush_call *c, int dim, int ndim) {
    if (!rush_require_at_least(c->in[0], ndim)) return NULL;
    if (c->op->count == count_cuts) return cut(c, dim, ((const rush_ints *)c->attrs)->items);
    return RUSH_REQUIRE(c->in[0]->shape[dim] % c->n_out == 0,
                        "dimension %d of shape %s is not divisible into %d sections", dim, RUSH_SHAPE(c->in[0]),
                        c->n_out)
               ? cut(c, dim, NULL)
               : NULL;
}

static rush_tensor *hsplit(const rush_call *c) { return cut_along(c, c->in[0]->ndim > 1, 1); }
RUSH_OP(hsplit, "hsplit(Tensor input, int sections) -> Tensor[]", .count = count_sections, .takes_complex = true,
        .compose = hsplit);
RUSH_OP(hsplit_at, "hsplit(Tensor input, int[] indices) -> Tensor[]", .count = count_cuts, .takes_complex = true,
        .compose = hsplit);

static rush_tensor *vsplit(const rush_call *c) { return cut_along(c, 0, 2); }
RUSH_OP(vsplit, "vsplit(Tensor input, int sections) -> Tensor[]", .count = count_sections, .takes_complex = true,
        .compose = vsplit);
RUSH_OP(vsplit_at, "vsplit(Tensor input, int[] indices) -> Tensor[]", .count = count_cuts, .takes_complex = true,
        .compose = vsplit);

static rush_tensor *dsplit(const rush_call *c) { return cut_along(c, 2, 3); }
RUSH_OP(dsplit, "dsplit(Tensor input, int sections) -> Tensor[]", .count = count_sections, .takes_complex = true,
        .compose = dsplit);
RUSH_OP(dsplit_at, "dsplit(Tensor input, int[] indices) -> Tensor[]", .count = count_cuts, .takes_complex = true,
        .compose = dsplit);

// ---- Turning

static rush_tensor *flipud(const rush_call *c) {
    return rush_require_at_least(c->in[0], 1) ? rush_flip(c->in[0], RUSH_INTS(0)) : NULL;
}
RUSH_OP(flipud, "flipud(Tensor input)", .takes_complex = true, .compose = flipud);

static rush_tensor *fliplr(const rush_call *c) {
    return rush_require_at_least(c->in[0], 2) ? rush_flip(c->in[0], RUSH_INTS(1)) : NULL;
}
RUSH_OP(fliplr, "fliplr(Tensor input)", .takes_complex = true, .compose = fliplr);

static rush_tensor *rot90(const rush_call *c) {
    const rot90_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    rush_ints dims = a->dims.count < 0 ? RUSH_INTS(0, 1) : a->dims;
    uint64_t plane;
    if (!rush_require_at_least(t, 2) ||
        !RUSH_REQUIRE(dims.count == 2, "a plane has 2 dimensions, not %s", RUSH_SHOW(dims)) ||
        !rush_dim_set(dims, t->ndim, &plane))
        return NULL;
    if (a->k % 2 == 0) return a->k % 4 ? rush_flip(t, dims) : rush_clone_with(t, RUSH_CONTIGUOUS_FORMAT);
    return rush_transpose(rush_flip(t, RUSH_INTS(dims.items[(a->k & 3) == 1])), dims.items[0], dims.items[1]);
}
RUSH_OP(rot90, "rot90(Tensor input, int k=1, int[]? dims=None)", .node = "Rot90Backward0", .takes_complex = true,
        .compose = rot90);

static rush_tensor *diagflat(const rush_call *c) {
    return rush_diag_with(rush_flatten(c->in[0]), ((const diagflat_attrs *)c->attrs)->offset);
}
RUSH_OP(diagflat, "diagflat(Tensor input, int offset=0)", .takes_complex = true, .compose = diagflat);

static rush_tensor *constant_pad_nd(const rush_call *c) {
    return rush_pad_with(c->in[0], ((const constant_pad_nd_attrs *)c->attrs)->pad, "constant", c->in[1]);
}
RUSH_OP(constant_pad_nd, "constant_pad_nd(Tensor input, int[] pad, Scalar? value=None) [function]",
        .node = "ConstantPadNdBackward0", .takes_complex = true, .compose = constant_pad_nd);
