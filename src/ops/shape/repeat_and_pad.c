// Ops that move or repeat elements: rolls, tilings, triangles and padding.
#include "base/pool.h"
#include "ops/drivers/direct.h"
#include "ops/drivers/images.h"

static rush_tensor *roll_along(rush_tensor *t, int64_t shift, int64_t dim) {
    int64_t size = rush_size(t, dim), cut = size ? (size - shift % size) % size : 0;
    return rush_cat_with(RUSH_LIST(rush_slice(t, dim, cut, size), rush_slice(t, dim, 0, cut)), dim);
}
static rush_tensor *roll(const rush_call *c) {
    const roll_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(a->shifts.count == rush_larger(a->dims.count, 1), "shifts %s and dims %s must pair up",
                      RUSH_SHOW(a->shifts), RUSH_SHOW(a->dims)))
        return NULL;
    if (a->dims.count <= 0) return rush_view_as(roll_along(rush_flatten(t), a->shifts.items[0], 0), t);
    for (int i = 0; i < a->dims.count; i++) t = roll_along(t, a->shifts.items[i], a->dims.items[i]);
    return t;
}
RUSH_OP(roll, "roll(Tensor input, int[] shifts, int[]? dims=None)", .node = "RollBackward0", .compose = roll,
        .takes_complex = true);

// ---- Repeating

// Each dimension that repeats gains a broadcast one in front, and the two are then merged by a copy.
static rush_tensor *tiled(rush_tensor *t, rush_ints times) {
    rush_dims spaced = {0}, expanded = {0}, result = {0};
    for (int back = (int)rush_larger(times.count, t->ndim); back > 0; back--) {
        int64_t size = back <= t->ndim ? t->shape[t->ndim - back] : 1,
                count = back <= times.count ? times.items[times.count - back] : 1;
        if (count != 1) {
            rush_push_dim(&spaced, 1);
            rush_push_dim(&expanded, count);
        }
        if (size != 1) {
            rush_push_dim(&spaced, size);
            rush_push_dim(&expanded, size);
        }
        rush_push_dim(&result, size * count);
        if (!RUSH_REQUIRE(count >= 0, "the counts %s must not be negative", RUSH_SHOW(times))) return NULL;
    }
    rush_tensor *repeated = rush_expand(rush_view(t, rush_ints_of(&spaced)), rush_ints_of(&expanded));
    return rush_view(rush_clone_with(repeated, RUSH_CONTIGUOUS_FORMAT), rush_ints_of(&result));
}

static rush_tensor *repeat(const rush_call *c) {
    rush_ints times = ((const repeat_attrs *)c->attrs)->repeats;
    return RUSH_REQUIRE(times.count >= c->in[0]->ndim, "%s has fewer dimensions than the input's shape %s",
                        RUSH_SHOW(times), RUSH_SHAPE(c->in[0]))
               ? tiled(c->in[0], times)
               : NULL;
}
RUSH_OP(repeat, "repeat(Tensor input, int[] repeats) [method]", .node = "RepeatBackward0", .compose = repeat,
        .takes_complex = true);

static rush_tensor *tile(const rush_call *c) { return tiled(c->in[0], ((const tile_attrs *)c->attrs)->dims); }
RUSH_OP(tile, "tile(Tensor input, int[] dims)", .compose = tile, .takes_complex = true);

// The list in which i appears counts[i] times.
static bool repeat_interleave_shape(const rush_call *c) {
    const int64_t *counts = rush_packed_data(c->in[0], RUSH_INT64);
    int64_t total = 0;
    for (int64_t i = 0; counts && i < c->in[0]->numel; i++) {
        if (!RUSH_REQUIRE(counts[i] >= 0 && !__builtin_add_overflow(total, counts[i], &total),
                          "an element can't be repeated %" PRId64 " times", counts[i]))
            return false;
    }
    return rush_give(c, rush_new(RUSH_INTS(total), NULL, RUSH_INT64));
}
static void repeat_interleave_run(const rush_call *c) {
    const int64_t *counts = rush_packed_data(c->in[0], RUSH_INT64);
    int64_t *out = rush_write(c->out[0]);
    for (int64_t i = 0; counts && i < c->in[0]->numel; i++) {
        for (int64_t k = 0; k < counts[i]; k++) *out++ = i;
    }
}
RUSH_OP(prim_repeat_interleave, "repeat_interleave(Tensor counts) [private]", .shape = repeat_interleave_shape,
        .run = repeat_interleave_run);

static rush_tensor *repeat_interleave(const rush_call *c) {
    const repeat_interleave_attrs *a = c->attrs;
    rush_tensor *t = a->dim == RUSH_NONE ? rush_flatten(c->in[0]) : c->in[0], *counts = c->in[1];
    int64_t dim = a->dim == RUSH_NONE ? 0 : a->dim;
    if (!RUSH_CHECK(!rush_is_float(counts->dtype), RUSH_TYPE_ERROR, "repeats must be integers, not %s",
                    RUSH_DTYPE(counts)))
        return NULL;
    // With one count for all, as for the heads of grouped attention, it is a broadcast and its derivative a sum.
    int d = rush_wrap_dim(dim, rush_dim(t));
    int64_t size = rush_size(t, dim);
    if (rush_pending() ||
        !RUSH_REQUIRE(!counts->is_number || rush_first_integer(counts) >= 0, "repeats can't be negative"))
        return NULL;
    if (counts->is_number) {
        rush_dims shape;
        rush_set_dims(&shape, (rush_ints){t->shape, d + 1});
        rush_push_dim(&shape, rush_first_integer(counts));
        rush_push_dims(&shape, t->shape + d + 1, t->ndim - d - 1);
        t = rush_expand(rush_unsqueeze(t, d + 1), rush_ints_of(&shape));
        t = rush_flatten_with(rush_clone_with(t, RUSH_CONTIGUOUS_FORMAT), d, d + 1);
    } else {
        t = rush_index_select(t, dim, rush_prim_repeat_interleave(rush_expand(counts, RUSH_INTS(size))));
    }
    return t && RUSH_REQUIRE(a->output_size == RUSH_NONE || a->output_size == t->shape[d],
                             "output_size is %" PRId64 ", but the repeats add up to %" PRId64, a->output_size,
                             t->shape[d])
               ? t
               : NULL;
}
static rush_tensor *repeated_indices(const rush_call *c) {
    return rush_repeat_interleave_with(rush_cast(rush_positions(c->in[0]->numel), c->in[0]->dtype), c->in[0], 0,
                                       ((const repeated_indices_attrs *)c->attrs)->output_size);
}
RUSH_OP(repeated_indices, "repeat_interleave(Tensor repeats, *, int? output_size=None) [function]",
        .compose = repeated_indices);
RUSH_OP(repeat_interleave, "repeat_interleave(Tensor input, Operand repeats, int? dim=None, *, int? output_size=None)",
        .compose = repeat_interleave, .takes_complex = true);

// ---- Triangles and diagonals

typedef struct {
    const char *in;
    char *out;
    int64_t rows, columns, size, diagonal;
    bool is_lower;
} triangle_job;

static void copy_triangle_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
    const triangle_job j = *(const triangle_job *)context;
    const int64_t bytes = j.columns * j.size;
    for (int64_t i = begin, row = begin % j.rows; i < end; i++, row = row + 1 < j.rows ? row + 1 : 0) {
        const int64_t edge = rush_smaller(rush_larger(row + j.diagonal + j.is_lower, 0), j.columns) * j.size;
        const int64_t start = j.is_lower ? 0 : edge, kept = j.is_lower ? edge : bytes - edge;
        if (j.out != j.in) memcpy(j.out + i * bytes + start, j.in + i * bytes + start, kept);
        memset(j.out + i * bytes + (j.is_lower ? edge : 0), 0, bytes - kept);
    }
}

static rush_tensor *copy_triangle(rush_tensor *out, rush_tensor *t, int64_t diagonal, bool is_lower) {
    if (!out) return NULL;
    const triangle_job job = {.in = rush_read(t),
                              .out = rush_write(out),
                              .rows = rush_size(t, -2),
                              .columns = rush_size(t, -1),
                              .size = (int64_t)rush_element_size(t),
                              .diagonal = diagonal,
                              .is_lower = is_lower};
    rush_parallel(t->numel / job.columns, job.columns, 0, copy_triangle_rows, &job);
    return out;
}

static rush_tensor *triangle(const rush_call *c, rush_tensor *(*compare)(rush_tensor *, rush_tensor *),
                             int64_t diagonal) {
    rush_tensor *t = c->in[0];
    if (!rush_require_at_least(t, 2)) return NULL;
    int64_t rows = rush_size(t, -2), columns = rush_size(t, -1);
    diagonal = rush_larger(rush_smaller(diagonal, columns), -rows);
    if (columns >= 16 && t->contiguous && rush_has_loops(t->dtype) && rush_may_compute_directly(t)) {
        const bool is_lower = compare == rush_le;
        if (!c->dest) return copy_triangle(rush_new_buffer(rush_shape_of(t), t->dtype), t, diagonal, is_lower);
        if (c->dest == t) return rush_count_plain_write(t) ? copy_triangle(t, t, diagonal, is_lower) : NULL;
    }
    rush_tensor *edge = rush_prim_add(rush_positions(rows), rush_integer(diagonal));
    rush_dtype exact = rows + columns < 1 << 24 ? RUSH_FLOAT32 : RUSH_INT64;  // floats compare faster
    rush_tensor *kept = compare(rush_cast(rush_positions(columns), exact), rush_unsqueeze(rush_cast(edge, exact), 1));
    return rush_finish(c, &rush_op_prim_where, RUSH_LIST(rush_contiguous_start(c), rush_boolean(false), kept), NULL);
}

static rush_tensor *tril(const rush_call *c) { return triangle(c, rush_le, ((const tril_attrs *)c->attrs)->diagonal); }
RUSH_OP(tril, "tril(Tensor input, int diagonal=0) [inplace]", .node = "TrilBackward0", .compose = tril,
        .works_inplace = true, .takes_complex = true);

static rush_tensor *triu(const rush_call *c) { return triangle(c, rush_ge, ((const triu_attrs *)c->attrs)->diagonal); }
RUSH_OP(triu, "triu(Tensor input, int diagonal=0) [inplace]", .node = "TriuBackward0", .compose = triu,
        .works_inplace = true, .takes_complex = true);

static rush_tensor *diag_embed(const rush_call *c) {
    const diag_embed_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int64_t side = rush_size(t, -1) + (a->offset < 0 ? -a->offset : a->offset);
    int rows = rush_wrap_dim(a->dim1, t->ndim + 1), columns = rush_wrap_dim(a->dim2, t->ndim + 1);
    if (rush_pending()) return NULL;
    rush_dims shape = {0};
    for (int d = 0, next = 0; d <= t->ndim; d++)
        rush_push_dim(&shape, d == rows || d == columns ? side : t->shape[next++]);
    rush_tensor *result = rush_new_zeros(t, rush_ints_of(&shape));
    rush_copy_(rush_diagonal_with(result, a->offset, rows, columns), t);
    return result;
}
RUSH_OP(diag_embed, "diag_embed(Tensor input, int offset=0, int dim1=-2, int dim2=-1)", .node = "DiagEmbedBackward0",
        .compose = diag_embed, .takes_complex = true);

static rush_tensor *diag(const rush_call *c) {
    int64_t offset = ((const diag_attrs *)c->attrs)->diagonal;
    rush_tensor *t = c->in[0];
    if (t->ndim == 1) return rush_diag_embed_with(t, offset, 0, 1);
    return rush_require_dims("an input that is not a vector", t, 2) ? rush_clone(rush_diagonal_with(t, offset, 0, 1))
                                                                    : NULL;
}
RUSH_OP(diag, "diag(Tensor input, int diagonal=0)", .compose = diag, .takes_complex = true);

// ---- Padding

static rush_tensor *pad_with_value(rush_tensor *t, int dim, int64_t before, int64_t after, rush_tensor *value) {
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(t));
    rush_tensor *kept =
        rush_slice(t, dim, rush_larger(-before, 0), rush_larger(t->shape[dim] + rush_smaller(after, 0), 0));
    shape.items[dim] += before + after;
    rush_tensor *result = rush_new_full(t, rush_ints_of(&shape), value ? value : rush_integer(0));
    rush_copy_(rush_slice(result, dim, rush_larger(before, 0), rush_larger(before, 0) + rush_size(kept, dim)), kept);
    return result;
}

static rush_tensor *pad_from_inside(rush_tensor *t, int dim, int64_t before, int64_t after, int mode) {
    if (mode == RUSH_CIRCULAR && (before < 0 || after < 0))  // what is cut off does not wrap around
        return (t = pad_with_value(t, dim, rush_smaller(before, 0), rush_smaller(after, 0), NULL))
                   ? pad_from_inside(t, dim, rush_larger(before, 0), rush_larger(after, 0), mode)
                   : NULL;
    int64_t size = t->shape[dim], most = mode == RUSH_REFLECT    ? size - 1
                                         : mode == RUSH_CIRCULAR ? size
                                         : size                  ? INT64_MAX
                                                                 : 0;
    if (!RUSH_REQUIRE(before <= most && after <= most,
                      "padding (%" PRId64 ", %" PRId64 ") is too large for a dimension of size %" PRId64, before, after,
                      size))
        return NULL;
    rush_tensor *at = rush_prim_sub(rush_positions(size + before + after), rush_integer(before)),
                *last = rush_integer(size - 1);
    at = mode == RUSH_REFLECT     ? rush_prim_sub(last, rush_abs(rush_prim_sub(last, rush_abs(at))))
         : mode == RUSH_REPLICATE ? rush_clamp(at, rush_integer(0), last)
                                  : rush_remainder(at, rush_integer(size));
    return rush_index_select(t, dim, at);
}

static rush_tensor *padded(const rush_call *c) {
    const pad_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *value = c->in[1];
    int mode = RUSH_CHOICE("mode", a->mode, RUSH_NOT_IMPLEMENTED, "constant", "reflect", "replicate", "circular");
    if (mode < 0 ||
        !RUSH_REQUIRE(a->pad.count % 2 == 0 && a->pad.count <= 2 * t->ndim,
                      "%s must be pairs, at most one for each dimension of %s", RUSH_SHOW(a->pad), RUSH_SHAPE(t)) ||
        !RUSH_REQUIRE(mode == RUSH_ZERO_FILL || !value || rush_item(value) == 0, "mode '%s' takes no value", a->mode))
        return NULL;
    bool plain = !value || (value->is_number && rush_first_double(value) == 0 && !signbit(rush_first_double(value)));
    rush_tensor *image = plain ? rush_pad_borders(t, a->pad, mode) : NULL;
    if (image || rush_pending()) return image;
    for (int i = 0; t && i < a->pad.count; i += 2) {
        int dim = t->ndim - 1 - i / 2;
        int64_t before = a->pad.items[i], after = a->pad.items[i + 1];
        t = mode == RUSH_ZERO_FILL ? pad_with_value(t, dim, before, after, value)
                                   : pad_from_inside(t, dim, before, after, mode);
    }
    return t == c->in[0] ? rush_clone(t) : t;
}
// The result is channels-last if the input is, unless it wraps around. A crop keeps any order of dimensions.
static rush_tensor *pad(const rush_call *c) {
    const pad_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *result = padded(c);
    if (!result || t->contiguous || !strcmp(a->mode, "circular")) return result;
    bool only_crops = !strcmp(a->mode, "constant");
    for (int i = 0; i < a->pad.count; i++) only_crops &= a->pad.items[i] <= 0;
    if (!only_crops) return rush_is_channels_last(t) ? rush_in_layout_of(result, t) : result;
    for (int d = 0; d < result->ndim; d++) t = rush_slice(t, d, 0, result->shape[d]);
    return t ? rush_ordered_like(result, t) : NULL;
}
static rush_dtype pad_autocast(const rush_call *c) {
    const char *mode = ((const pad_attrs *)c->attrs)->mode;
    return !strcmp(mode, "reflect") || !strcmp(mode, "replicate") ? RUSH_FLOAT32 : RUSH_AUTO;
}
RUSH_OP(pad, "pad(Tensor input, int[] pad, str mode='constant', Scalar? value=None) [functional]", .compose = pad,
        .takes_complex = true, .autocast = pad_autocast);
