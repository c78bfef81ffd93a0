// The driver under every pointwise op and copy.
//
// Dimensions are put in the output's memory order and merged where all operands allow. The two innermost are then
// cut into tiles. An operand that a tile can't read in place, because of its dtype or strides, passes through a
// small block on the stack, so the loops themselves see only packed elements of their own type.
#include "tensor/map.h"

#include "tensor/launch_list.h"

enum { BLOCK = 1024, SQUARE = 32, SHORT_ROW = 24, LONG_RUN = 8192, MAX_SIDES = RUSH_MAX_OPERANDS + 1 };

typedef struct {
    char *data;
    rush_dtype dtype;
    int64_t size, strides[RUSH_MAX_DIMS];  // innermost first
} side;

typedef struct {
    rush_loop *loop;  // NULL for a copy
    const rush_kernel_set *kernels;
    rush_dtype compute;
    int ndim, count;  // side 0 is the output
    int64_t shape[RUSH_MAX_DIMS];
    int64_t tile_columns, tile_rows, across, down;
    bool in_place;  // every side can be used a row at a time, as it is
    side sides[MAX_SIDES];
} plan;

static bool continues(const plan *p, rush_tensor *const *tensors, int d, int ndim) {
    for (int k = 0; k < p->count; k++) {
        if (rush_broadcast_stride(tensors[k], d, ndim) != p->sides[k].strides[p->ndim - 1] * p->shape[p->ndim - 1])
            return false;
    }
    return true;
}

static void merge_dims(plan *p, rush_tensor *const *tensors) {
    const rush_tensor *out = tensors[0];
    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, rush_strides_of(out));
    p->ndim = 0;
    for (int i = 0; i < out->ndim; i++) {
        int d = order[i];
        if (out->shape[d] == 1) continue;
        if (p->ndim && continues(p, tensors, d, out->ndim)) {
            p->shape[p->ndim - 1] *= out->shape[d];
            continue;
        }
        for (int k = 0; k < p->count; k++)
            p->sides[k].strides[p->ndim] = rush_broadcast_stride(tensors[k], d, out->ndim);
        p->shape[p->ndim++] = out->shape[d];
    }
    for (; p->ndim < 2; p->shape[p->ndim++] = 1) {
        for (int k = 0; k < p->count; k++) p->sides[k].strides[p->ndim] = !p->ndim;
    }
}

// If an input runs along another dimension than the output does, makes that one the tile's rows.
static bool face_transposed_input(plan *p) {
    for (int k = 1; k < p->count; k++) {
        for (int d = 1; d < p->ndim && p->sides[k].strides[0] > 1; d++) {
            if (p->sides[k].strides[d] != 1) continue;
            int64_t held = p->shape[1];
            p->shape[1] = p->shape[d];
            p->shape[d] = held;
            for (side *s = p->sides; s < p->sides + p->count; s++) {
                held = s->strides[1];
                s->strides[1] = s->strides[d];
                s->strides[d] = held;
            }
            return true;
        }
    }
    return false;
}

static void choose_tiles(plan *p) {
    p->in_place = p->shape[0] >= SHORT_ROW && p->sides[0].strides[0] == 1;
    bool moves_bytes = !p->loop && p->sides[0].dtype == p->sides[1].dtype && p->sides[1].strides[0] == 1;
    for (int k = 0; !moves_bytes && k < p->count; k++)
        p->in_place &= p->sides[k].dtype == p->compute && p->sides[k].strides[0] <= 1;
    int64_t area = p->in_place ? LONG_RUN : BLOCK;
    int64_t widest = face_transposed_input(p) ? rush_larger(SQUARE, BLOCK / p->shape[1]) : area;
    p->tile_columns = rush_smaller(p->shape[0], widest);
    p->tile_rows = rush_smaller(p->shape[1], area / p->tile_columns);
    p->across = rush_ceil_div(p->shape[0], p->tile_columns);
    p->down = rush_ceil_div(p->shape[1], p->tile_rows);
}

static void run_rows(const plan *p, const rush_patch *patches) {
    unsigned single = 0;
    for (int k = 1; k < p->count; k++) single |= (unsigned)(patches[k].column_stride == 0) << (k - 1);
    const int64_t size = p->sides[0].size, columns = patches[0].columns;
    for (int64_t r = 0; r < patches[0].rows; r++) {
        const void *in[RUSH_MAX_OPERANDS];
        char *out = (char *)patches[0].data + r * patches[0].row_stride * size;
        for (int k = 1; k < p->count; k++) in[k - 1] = (char *)patches[k].data + r * patches[k].row_stride * size;
        if (p->loop) p->loop(columns, out, in, single);
        else if (single) p->kernels->fill(out, in[0], columns);
        else memcpy(out, in[0], columns * size);
    }
}

static bool is_packed(const plan *p, const rush_patch *patch) {
    return patch->dtype == p->compute && patch->column_stride == 1 &&
           (patch->rows == 1 || patch->row_stride == patch->columns);
}

static void run_blocks(const plan *p, rush_patch *patches) {
    _Alignas(64) char blocks[MAX_SIDES][BLOCK * sizeof(double)];
    const int64_t n = patches[0].rows * patches[0].columns;
    const bool out_packed = is_packed(p, &patches[0]);
    void *out = out_packed ? patches[0].data : blocks[0];
    const void *in[RUSH_MAX_OPERANDS];
    unsigned single = 0;
    for (int k = 1; k < p->count; k++) {
        rush_patch *patch = &patches[k];
        if (patch->column_stride == 0 && (patch->rows == 1 || patch->row_stride == 0)) {
            single |= 1u << (k - 1);
            patch->rows = patch->columns = 1;
        }
        void *block = p->loop || single ? blocks[k] : out;
        in[k - 1] = is_packed(p, patch) ? patch->data : block;
        if (in[k - 1] == block) p->kernels->gather(block, patch);
    }
    if (p->loop) p->loop(n, out, in, single);
    else if (single) p->kernels->fill(out, in[0], n);
    else if (!out_packed) out = (void *)in[0];
    else if (in[0] != out) memcpy(out, in[0], n * p->sides[0].size);
    if (!out_packed) p->kernels->scatter(&patches[0], out);
}

static void run_tiles(const void *context, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    const plan *p = context;
    int64_t at[RUSH_MAX_DIMS], rest = begin;  // counts tiles in the first two dimensions, elements after
    for (int d = 0; d < p->ndim; d++) {
        int64_t size = d == 0 ? p->across : d == 1 ? p->down : p->shape[d];
        at[d] = rest ? rest % size : 0;
        rest = rest ? rest / size : 0;
    }
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t column = at[0] * p->tile_columns, row = at[1] * p->tile_rows;
        int64_t columns = rush_smaller(p->tile_columns, p->shape[0] - column),
                rows = rush_smaller(p->tile_rows, p->shape[1] - row);
        rush_patch patches[MAX_SIDES];
        for (int k = 0; k < p->count; k++) {
            const side *s = &p->sides[k];
            int64_t offset = column * s->strides[0] + row * s->strides[1];
            for (int d = 2; d < p->ndim; d++) offset += at[d] * s->strides[d];
            patches[k] = (rush_patch){.data = s->data + offset * s->size,
                                      .dtype = s->dtype,
                                      .rows = rows,
                                      .columns = columns,
                                      .row_stride = s->strides[1],
                                      .column_stride = s->strides[0]};
        }
        if (p->in_place) run_rows(p, patches);
        else run_blocks(p, patches);
        for (int d = 0; d < p->ndim && ++at[d] == (d == 0 ? p->across : d == 1 ? p->down : p->shape[d]); d++) at[d] = 0;
    }
}

// Most calls are small and need no plan: each operand is laid out like the output, or is one value.
static bool map_directly(rush_loop *loop, rush_dtype compute, rush_tensor *out, rush_tensor *const *in, int count) {
    if (!out->contiguous || out->dtype != compute) return false;
    union {
        float f32;
        double f64;
        int64_t i64;
    } values[RUSH_MAX_OPERANDS];
    const void *data[RUSH_MAX_OPERANDS];
    unsigned single = 0;
    for (int k = 0; k < count; k++) {
        const rush_tensor *t = in[k];
        data[k] = rush_read(t);
        if (t->numel == 1 || (t->ndim == 1 && t->strides[0] == 0)) {
            single |= 1u << k;
            if (t->dtype == compute) continue;
            if (t->dtype == RUSH_FLOAT64 && compute == RUSH_FLOAT32) values[k].f32 = (float)*(const double *)data[k];
            else
                rush_kernels(compute)->gather(&values[k], &(rush_patch){.data = (void *)data[k],
                                                                        .dtype = t->dtype,
                                                                        .rows = 1,
                                                                        .columns = 1,
                                                                        .row_stride = 0,
                                                                        .column_stride = 0});
            data[k] = &values[k];
        } else if (t->dtype != compute || !t->contiguous || t->numel != out->numel) {
            return false;
        }
    }
    if (loop) loop(out->numel, rush_write(out), data, single);
    else if (single) rush_kernels(compute)->fill(rush_write(out), data[0], out->numel);
    else memmove(rush_write(out), data[0], out->numel * rush_element_size(out));
    return true;
}

void rush_map(rush_loop *loop, rush_dtype compute, int cost, rush_tensor *out, rush_tensor *const *in, int count) {
    if (out->numel == 0) return;
    if (out->numel < 2 * RUSH_GRAIN && out->numel * cost < 2 * RUSH_GRAIN &&
        map_directly(loop, compute, out, in, count))
        return;

    plan p;
    p.loop = loop;
    p.kernels = rush_kernels(compute);
    p.compute = compute;
    p.count = count + 1;
    rush_tensor *tensors[MAX_SIDES] = {out};
    for (int k = 0; k <= count; k++) {
        rush_tensor *t = tensors[k] = k ? in[k - 1] : out;
        p.sides[k].data = k ? (char *)rush_read(t) : rush_write(t);
        p.sides[k].dtype = t->dtype;
        p.sides[k].size = rush_element_size(t);
    }
    // A number is converted once, so that it alone does not send every tile through the blocks.
    double values[MAX_SIDES];
    for (side *s = p.sides + 1; s < p.sides + p.count; s++) {
        if (tensors[s - p.sides]->numel > 1 || s->dtype == compute) continue;
        p.kernels->gather(
            &values[s - p.sides],
            &(rush_patch){
                .data = s->data, .dtype = s->dtype, .rows = 1, .columns = 1, .row_stride = 0, .column_stride = 0});
        s->data = (char *)&values[s - p.sides];
        s->dtype = compute;
    }
    merge_dims(&p, tensors);
    choose_tiles(&p);
    int64_t tiles = p.across * p.down * rush_product(p.shape + 2, p.ndim - 2);
    rush_parallel(tiles, p.tile_columns * p.tile_rows * (cost + !p.in_place), 0, run_tiles, &p);
}

rush_tensor *rush_copy_data(rush_tensor *to, rush_tensor *from) {
    if (from && RUSH_UNLIKELY(from->signs)) from = rush_resolved_data(from);
    if (!to || !from || rush_pending()) return NULL;
    if (rush_read(to) == rush_read(from) && to->dtype == from->dtype && rush_same_shape(to, from) &&
        rush_same_strides(to, from->strides))
        return to;
    if (to->dtype == from->dtype && to->contiguous && from->contiguous && to->numel == from->numel &&
        rush_element_size(to) < 4 && !rush_listing()) {
        memcpy(rush_write(to), rush_read(from), to->numel * rush_element_size(to));
        return to;
    }
    if (RUSH_UNLIKELY(!rush_has_loops(to->dtype) || !rush_has_loops(from->dtype))) {
        const bool is_stored = rush_is_stored_real(to->dtype) || rush_is_stored_real(from->dtype);
        return is_stored ? rush_copy_stored(to, from) : rush_copy_complex(to, from);
    }
    // Convert once: on the way in if the destination is a kernel type, else on the way out.
    rush_dtype compute = rush_dtypes[to->dtype].compute == to->dtype ? to->dtype : rush_dtypes[from->dtype].compute;
    if (RUSH_UNLIKELY(rush_listing())) rush_list_map(NULL, compute, to, &from, 1);
    else rush_map(NULL, compute, 1, to, &from, 1);
    return to;
}

void rush_zero_data(rush_tensor *t) {
    if (t->contiguous && t->numel < 2 * RUSH_GRAIN && !rush_listing())
        memset(rush_write(t), 0, t->numel * rush_element_size(t));
    else rush_copy_data(t, rush_integer(0));
}

rush_tensor *rush_packed(rush_tensor *t, rush_dtype dtype) {
    if (!t || (t->contiguous && t->dtype == dtype && !t->signs)) return t;
    return rush_copy_data(rush_new_buffer(rush_shape_of(t), dtype), t);
}

const void *rush_packed_data(rush_tensor *t, rush_dtype dtype) {
    return (t = rush_packed(t, dtype)) ? rush_read(t) : NULL;
}
