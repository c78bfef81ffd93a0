// Copying, converting and joining.
#include "ops/drivers/images.h"
#include "ops/sparse/rules.h"

// ---- One tensor

static rush_tensor *pass_vjp(const rush_pullback *p, int input) { return p->grad; }

// A memory format says nothing about where a batch goes, so it is preserved.
static rush_tensor *copy_batch(const rush_batch *b) {
    const rush_tensor *sample = b->sample_out[0];
    return rush_to_copy(b->in[0], sample->dtype, sample->contiguous ? RUSH_CONTIGUOUS_FORMAT : RUSH_PRESERVE_FORMAT);
}

// The same memory and history, but no view: it has no base, and its own tangent.
static bool alias_shape(const rush_call *c) { return rush_give(c, rush_alias(c->in[0])); }
RUSH_OP(prim_alias, "alias(Tensor input) [private]", .node = "AliasBackward0", .shape = alias_shape, .vjp = pass_vjp,
        .linear = RUSH_IN(0), .batch = rush_batch_shifting, .takes_complex = true, .takes_sparse = true);

static bool to_copy_shape(const rush_call *c) {
    const to_copy_attrs *a = c->attrs;
    return rush_give(c, rush_new_in_format(c->in[0], a->dtype, a->memory_format));
}
RUSH_OP(to_copy, "_to_copy(Tensor input, Dtype dtype, Format memory_format) [private]", .node = "ToCopyBackward0",
        .shape = to_copy_shape, .run = rush_copy_last_input, .launches = true, .vjp = pass_vjp, .linear = RUSH_IN(0),
        .batch = copy_batch, .takes_complex = true, .on_sparse = rush_sparse_to_copy_rule);

static bool clone_shape(const rush_call *c) {
    return rush_give(c, rush_new_in_format(c->in[0], RUSH_AUTO, ((const clone_attrs *)c->attrs)->memory_format));
}
RUSH_OP(clone, "clone(Tensor input, *, Format memory_format=preserve_format) [foreach]", .shape = clone_shape,
        .run = rush_copy_last_input, .launches = true, .vjp = pass_vjp, .linear = RUSH_IN(0), .batch = copy_batch,
        .takes_complex = true, .on_sparse = rush_sparse_clone_rule);

static rush_tensor *to(const rush_call *c) {
    const to_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    rush_dtype dtype = rush_dtype_or(a->dtype, t->dtype);
    bool suits =
        dtype == t->dtype && (a->memory_format == RUSH_PRESERVE_FORMAT || rush_has_format(t, a->memory_format));
    return suits && !a->copy && !t->is_number ? t : rush_to_copy(t, dtype, a->memory_format);
}
RUSH_OP(to, "to(Tensor input, Dtype? dtype, bool copy=False, Format memory_format=preserve_format) [c]", .compose = to,
        .takes_complex = true);

// A type includes the device.
static rush_tensor *type_as(const rush_call *c) {
    rush_tensor *t = c->in[0], *model = c->in[1];
    if (rush_is_meta(t) == rush_is_meta(model)) return rush_cast(t, model->dtype);
    if (rush_is_meta(t)) return rush_fail(RUSH_NOT_IMPLEMENTED, "can't copy out of a meta tensor: it has no data");
    return rush_copy_(rush_empty_like(rush_cast(rush_to_meta(t), model->dtype)), t);
}
RUSH_OP(type_as, "type_as(Tensor input, Tensor other) [method]", .models = RUSH_IN(1), .compose = type_as,
        .takes_complex = true);

static bool copy_shape(const rush_call *c) {
    return RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(c->in[1]), rush_shape_of(c->in[0])),
                        "the source's size %s must match, or broadcast to, the destination's %s", RUSH_SHAPE(c->in[1]),
                        RUSH_SHAPE(c->in[0])) &&
           rush_give(c, rush_new_like(c->in[0]));
}
static rush_tensor *copy_vjp(const rush_pullback *p, int input) {
    return input == 1 ? p->grad : rush_input_zeros(p, input);
}
RUSH_OP(copy, "copy(Tensor input, Operand other, bool non_blocking=False) [mutator foreach]", .kind = RUSH_POINTWISE,
        .node = "CopyBackwards", .models = RUSH_IN(0), .shape = copy_shape, .run = rush_copy_last_input,
        .launches = true, .vjp = copy_vjp, .linear = RUSH_IN(0) | RUSH_IN(1), .batch = rush_batch_pointwise,
        .takes_complex = true, .on_sparse = rush_sparse_copy_rule);

static rush_tensor *fill(const rush_call *c) {
    return rush_require_dims("the value", c->in[1], 0) && rush_require_fits(c->in[1], c->in[0]->dtype)
               ? rush_copy_(c->in[0], c->in[1])
               : NULL;
}
RUSH_OP(fill, "fill(Tensor input, Operand value) [mutator]", .node = "FillBackward2", .compose = fill,
        .works_inplace = true, .takes_complex = true);

static rush_tensor *zero(const rush_call *c) { return rush_copy_(c->in[0], rush_integer(0)); }
RUSH_OP(zero, "zero(Tensor input) [mutator foreach]", .node = "ZeroBackward0", .compose = zero, .works_inplace = true,
        .takes_complex = true, .on_sparse = rush_sparse_zeros_like_rule);

// ---- Joining

// A 1-d tensor with no elements may join any others.
static bool is_skipped(rush_ints shape) { return shape.count == 1 && shape.items[0] == 0; }

static bool require_some(const rush_call *c, rush_error_kind kind) {
    return RUSH_CHECK(c->n_in, kind, "the list of tensors must be non-empty");
}

static bool cat_shape(const rush_call *c) {
    if (!require_some(c, RUSH_VALUE_ERROR)) return false;
    rush_tensor *model = c->in[0];
    rush_dtype dtype = model->dtype;
    bool channels_last = true;
    for (int i = 0; i < c->n_in; i++) {
        if (!RUSH_REQUIRE(c->in[i]->ndim, "tensor %d is zero-dimensional and can't be concatenated; use stack()", i))
            return false;
        if (is_skipped(rush_shape_of(model))) model = c->in[i];
        dtype = rush_promote_types(dtype, c->in[i]->dtype);
        channels_last = channels_last && rush_is_channels_last(c->in[i]);
    }
    int d = is_skipped(rush_shape_of(model)) ? 0 : rush_wrap_dim(((const cat_attrs *)c->attrs)->dim, model->ndim);
    if (d < 0) return false;

    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(model));
    int64_t total = 0;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (is_skipped(rush_shape_of(t))) continue;
        if (t->ndim == model->ndim) shape.items[d] = t->shape[d];
        if (!RUSH_REQUIRE(
                rush_same_ints(rush_ints_of(&shape), rush_shape_of(t)),
                "sizes of tensors must match except in dimension %d, but tensor %d has shape %s and another %s", d, i,
                RUSH_SHAPE(t), RUSH_SHAPE(model)) ||
            !RUSH_REQUIRE(!__builtin_add_overflow(total, t->shape[d], &total), "the joined size overflows"))
            return false;
    }
    shape.items[d] = total;
    return rush_give(c, rush_new_image(rush_ints_of(&shape), dtype, channels_last));
}

// Contiguous tensors as rows, one for each position before the dimension along which they are joined.
typedef struct {
    const char *data;
    int64_t row_bytes;
} joined_part;

typedef struct {
    const joined_part *parts;
    int count;
    char *to;
    int64_t row_bytes;
} row_joining;

static void join_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
    const row_joining j = *(const row_joining *)context;
    char *to = j.to + begin * j.row_bytes;
    for (int64_t row = begin; row < end; row++) {
        for (const joined_part *part = j.parts; part < j.parts + j.count; to += part++->row_bytes)
            memcpy(to, part->data + row * part->row_bytes, part->row_bytes);
    }
}

// Writes the result from its start to its end, in one job. False unless the inputs are plain bytes in long enough rows.
static bool cat_by_rows(const rush_call *c, int d) {
    enum { MOST_PARTS = 16, SHORT_ROW = 64 };
    rush_tensor *out = c->out[0];
    const int64_t rows = rush_product(out->shape, d), size = rush_element_size(out);
    if (!out->contiguous || c->n_in > MOST_PARTS) return false;
    joined_part parts[MOST_PARTS];
    row_joining j = {.parts = parts, .row_bytes = out->numel / rows * size};
    if (j.row_bytes > RUSH_GRAIN * size || (rows > 1 && j.row_bytes < SHORT_ROW * c->n_in)) return false;
    for (int i = 0; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (!t->numel) continue;
        if (!t->contiguous || t->dtype != out->dtype || t->signs) return false;
        parts[j.count++] = (joined_part){.data = rush_read(t), .row_bytes = t->numel / rows * size};
    }
    j.to = rush_write(out);
    rush_parallel(rows, out->numel / rows, 0, join_rows, &j);
    return true;
}

static void cat_run(const rush_call *c) {
    rush_tensor *out = c->out[0];
    int d = rush_wrap_dim(((const cat_attrs *)c->attrs)->dim, out->ndim);
    if (out->numel && cat_by_rows(c, d)) return;
    int64_t offset = out->offset;
    for (int i = 0; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (!t->numel) continue;
        rush_scope scope = rush_open();
        rush_copy_data(rush_relayout(out, rush_shape_of(t), out->strides, offset), t);
        rush_leave(scope);
        offset += t->shape[d] * out->strides[d];
    }
}

static void cat_vjp(const rush_pullback *p, rush_tensor **grads) {
    int64_t dim = ((const cat_attrs *)p->attrs)->dim, first = 0;
    for (int i = 0; i < p->n_in; i++) {
        rush_ints shape = rush_input_shape(p, i);
        int64_t length = is_skipped(shape) ? 0 : shape.items[rush_wrap_dim(dim, shape.count)];
        if (p->wanted[i])
            grads[i] = is_skipped(shape) ? rush_input_zeros(p, i) : rush_slice(p->grad, dim, first, first + length);
        first += length;
    }
}
static rush_tensor *cat_batch(const rush_batch *b) {
    int count = 0;
    for (int i = 0; i < b->n_in; i++) {
        if (b->sample_in[i]->ndim == b->sample_out[0]->ndim)
            b->in[count++] = rush_cast(rush_with_batch(b, i), b->sample_out[0]->dtype);
    }
    int64_t dim = ((const cat_attrs *)b->attrs)->dim;
    return rush_cat_with((rush_list){b->in, count}, dim + (dim >= 0));
}
RUSH_OP(cat, "cat(Tensor[] tensors, int dim=0) [function alias=concat alias=concatenate]", .shape = cat_shape,
        .run = cat_run, .vjp_all = cat_vjp, .linear = RUSH_INS_FROM(0), .batch = cat_batch, .out_rules = RUSH_OUT_APART,
        .takes_complex = true, .lowering = RUSH_LOWER_CONCATENATION, .on_sparse = rush_sparse_cat_rule);

static rush_tensor *stack(const rush_call *c) {
    int64_t dim = ((const stack_attrs *)c->attrs)->dim;
    rush_tensor **layers = require_some(c, RUSH_RUNTIME_ERROR) ? rush_scratch(c->n_in, sizeof *layers) : NULL;
    for (int i = 0; layers && i < c->n_in; i++) {
        if (!RUSH_REQUIRE(rush_same_shape(c->in[i], c->in[0]),
                          "each tensor must be of equal size, but the first is %s and number %d is %s",
                          RUSH_SHAPE(c->in[0]), i, RUSH_SHAPE(c->in[i])))
            return NULL;
        layers[i] = rush_unsqueeze(c->in[i], dim);
    }
    const int d = layers ? rush_wrap_dim(dim, c->in[0]->ndim + 1) : -1;
    if (d < 0 || d == c->in[0]->ndim || c->in[0]->ndim < 3 ||
        (c->in[0]->contiguous && !rush_is_channels_last(c->in[0])))
        return rush_cat_with((rush_list){layers, c->n_in}, dim);
    // The inputs themselves decide whether the result is channels-last, and not their unsqueezed views.
    return rush_unflatten(rush_cat_with((rush_list){c->in, c->n_in}, d), d, RUSH_INTS(c->n_in, c->in[0]->shape[d]));
}
RUSH_OP(stack, "stack(Tensor[] tensors, int dim=0) [function]", .node = "StackBackward0", .compose = stack,
        .takes_complex = true);

// Joins along `dim`, once each tensor has `ndim` dimensions or more; new ones go in at `where`.
static rush_tensor *cat_raised(const rush_call *c, int ndim, int where, int dim) {
    if (!require_some(c, RUSH_RUNTIME_ERROR)) return NULL;
    rush_tensor **raised = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0});
    for (int i = 0; raised && i < c->n_in; i++) {
        while (raised[i] && raised[i]->ndim < ndim) raised[i] = rush_unsqueeze(raised[i], where);
    }
    return rush_cat_with((rush_list){raised, c->n_in}, dim);
}

static rush_tensor *hstack(const rush_call *c) { return cat_raised(c, 1, 0, c->n_in && c->in[0]->ndim > 1); }
RUSH_OP(hstack, "hstack(Tensor[] tensors) [function]", .compose = hstack, .takes_complex = true);

static rush_tensor *vstack(const rush_call *c) { return cat_raised(c, 2, 0, 0); }
RUSH_OP(vstack, "vstack(Tensor[] tensors) [function alias=row_stack]", .compose = vstack, .takes_complex = true);

static rush_tensor *column_stack(const rush_call *c) { return cat_raised(c, 2, -1, 1); }
RUSH_OP(column_stack, "column_stack(Tensor[] tensors) [function]", .compose = column_stack, .takes_complex = true);
