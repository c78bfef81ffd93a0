// embedding_bag: rows of a table, combined by bag. The kernels never copy the rows out.
#include "autograd/autograd.h"
#include "base/pool.h"
#include "ops/drivers/indexed_blocks.h"
#include "call/interceptor.h"

enum { STRIP = 256 };  // columns

// ---- out[bags[i]] += factors[i] table[index[i]]. With the two lists swapped, this is its own derivative.

enum { TABLE, INDEX, BAGS, FACTORS };

typedef struct {
    rush_tensor *table;
    const char *rows, *factors;
    const int64_t *index, *bags;
    char *out;
    rush_dtype dtype;  // of the factors and the sums
    int64_t count, dropped;
} bag_job;

static bag_job describe(const rush_call *c) {
    rush_tensor *table = c->in[TABLE];
    return (bag_job){.table = table,
                     .rows = rush_read(table),
                     .index = rush_packed_data(c->in[INDEX], RUSH_INT64),
                     .bags = rush_packed_data(c->in[BAGS], RUSH_INT64),
                     .out = rush_write(c->out[0]),
                     .dtype = rush_dtypes[table->dtype].compute,
                     .count = c->in[INDEX]->numel};
}

// n elements of the row for entry i, from `column` on, packed and wide: where they lie, or else in `room`.
static const void *row_part(const bag_job *j, int64_t i, int64_t column, int64_t n, void *room) {
    const rush_tensor *t = j->table;
    const char *at = j->rows + (j->index[i] * t->strides[0] + column * t->strides[1]) * rush_element_size(t);
    if (t->dtype == j->dtype && t->strides[1] == 1) return at;
    rush_kernels(j->dtype)->gather(room, &(rush_patch){.data = (void *)at,
                                                       .dtype = t->dtype,
                                                       .rows = 1,
                                                       .columns = n,
                                                       .row_stride = 0,
                                                       .column_stride = t->strides[1]});
    return room;
}

static void sum_strips(const void *context, int64_t begin, int64_t end, void *scratch) {
    const bag_job *j = context;
    const int64_t width = j->table->shape[1], size = rush_dtypes[j->dtype].size;
    rush_loop *multiply = rush_op_mul.loops[rush_isa_row][rush_element_column(j->dtype)];
    _Alignas(64) double room[STRIP];
    for (int64_t column = begin * STRIP; column < end * STRIP; column += STRIP) {
        const int64_t n = rush_smaller(STRIP, width - column);
        for (int64_t i = 0; i < j->count; i++) {
            const void *row = row_part(j, i, column, n, room);
            if (j->factors) multiply(n, room, (const void *[]){row, j->factors + i * size}, 2);
            const int64_t place = j->bags[i] * width + column;
            rush_kernels(j->dtype)->combine_rows(RUSH_SUM, j->out, &place, j->factors ? room : row, 1, n);
        }
    }
}

static rush_ints shape_of_bags(int64_t *room, const rush_call *c) {
    room[0] = ((const embedding_bag_sum_attrs *)c->attrs)->count;
    room[1] = c->in[TABLE]->shape[1];
    return (rush_ints){room, 2};
}

static bool embedding_bag_sum_shape(const rush_call *c) {
    return rush_give(c, rush_new(shape_of_bags((int64_t[2]){0}, c), NULL, rush_dtypes[c->in[TABLE]->dtype].compute));
}
// Both lists, since in the derivative the second is the caller's own, which may have been changed unseen.
static bool check_lists(const rush_call *c) {
    return rush_require_indices(c->in[INDEX], 0, c->in[TABLE]->shape[0], 0, RUSH_INDEX_ERROR) &&
           rush_require_indices(c->in[BAGS], 0, c->out[0]->shape[0], 0, RUSH_INDEX_ERROR);
}
static void embedding_bag_sum_run(const rush_call *c) {
    rush_zero_data(c->out[0]);
    bag_job job = describe(c);
    job.factors = rush_packed_data(c->in[FACTORS], job.dtype);
    rush_parallel(rush_ceil_div(job.table->shape[1], STRIP), job.count * STRIP, 0, sum_strips, &job);
}
static rush_tensor *embedding_bag_sum_vjp(const rush_pullback *p, int input) {
    if (input == TABLE)
        return rush_embedding_bag_sum(p->grad, p->in[BAGS], p->in[INDEX], p->in[FACTORS],
                                      rush_input_shape(p, TABLE).items[0]);
    rush_tensor *rows = rush_index_select(p->in[TABLE], 0, p->in[INDEX]);
    return rush_sum_along(rush_mul(rush_index_select(p->grad, 0, p->in[BAGS]), rows), 1, false);
}
static rush_tensor *embedding_bag_sum_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const int64_t count = c->out[0]->shape[0];
    rush_tensor *index = c->in[INDEX], *bags = c->in[BAGS];
    rush_tensor *total =
        tangents[TABLE] ? rush_embedding_bag_sum(tangents[TABLE], index, bags, c->in[FACTORS], count) : rush_integer(0);
    return tangents[FACTORS]
               ? rush_prim_add(total, rush_embedding_bag_sum(c->in[TABLE], index, bags, tangents[FACTORS], count))
               : total;
}
static rush_tensor *sum_rows(rush_tensor *rows, rush_tensor *bags, rush_tensor *factors, int64_t count) {
    rows = factors ? rush_mul(rush_widen(rows), rush_unsqueeze(factors, 1)) : rush_widen(rows);
    return rush_index_add(rush_new_zeros(rows, RUSH_INTS(count, rush_size(rows, 1))), 0, bags, rows);
}
static rush_tensor *embedding_bag_sum(const rush_call *c) {
    return sum_rows(rush_embedding(c->in[INDEX], c->in[TABLE]), c->in[BAGS], c->in[FACTORS],
                    ((const embedding_bag_sum_attrs *)c->attrs)->count);
}
enum { LISTS = RUSH_IN(INDEX) | RUSH_IN(BAGS) };
RUSH_OP(embedding_bag_sum,
        "_embedding_bag(Tensor table, Tensor index, Tensor bags, Tensor? factors, int count) [private]",
        .node = "EmbeddingBagBackward0", .shape = embedding_bag_sum_shape, .check = check_lists,
        .run = embedding_bag_sum_run, .compose = embedding_bag_sum, .vjp = embedding_bag_sum_vjp,
        .saves = {LISTS | RUSH_IN(FACTORS), 0, 0, LISTS | RUSH_IN(TABLE)}, .fixed = LISTS,
        .jvp = embedding_bag_sum_jvp);

// ---- For each bag and column, the row of the table that holds the first largest element; -1 if the bag is empty

static bool embedding_bag_argmax_shape(const rush_call *c) {
    return rush_give(c, rush_new(shape_of_bags((int64_t[2]){0}, c), NULL, RUSH_INT64));
}
// The entries of a bag are neighbours, but for padding, whose bag is the last.
static void lead_strips(const void *context, int64_t begin, int64_t end, void *scratch) {
    const bag_job *j = context;
    const int64_t width = j->table->shape[1];
    _Alignas(64) double room[STRIP], best[STRIP];
    for (int64_t column = begin * STRIP; column < end * STRIP; column += STRIP) {
        const int64_t n = rush_smaller(STRIP, width - column);
        for (int64_t i = 0; i < j->count; i++) {
            if (j->bags[i] == j->dropped) continue;
            const double *row = row_part(j, i, column, n, room);
            int64_t *leaders = (int64_t *)j->out + j->bags[i] * width + column;
            const int64_t index = j->index[i];
            if (leaders[0] < 0) {
                for (int64_t k = 0; k < n; k++) {
                    leaders[k] = index;
                    best[k] = row[k];
                }
            }
            for (int64_t k = 0; k < n; k++) {
                const int64_t wins = -(int64_t)(row[k] > best[k]);  // a branch would be a toss-up
                leaders[k] ^= (leaders[k] ^ index) & wins;
                best[k] = row[k] > best[k] ? row[k] : best[k];
            }
        }
    }
}
static void embedding_bag_argmax_run(const rush_call *c) {
    rush_copy_data(c->out[0], rush_integer(-1));
    bag_job job = describe(c);
    job.dtype = RUSH_FLOAT64;
    job.dropped = c->out[0]->shape[0] - 1;
    rush_parallel(rush_ceil_div(job.table->shape[1], STRIP), 2 * job.count * STRIP, 0, lead_strips, &job);
}
// A NaN wins only if it comes first, since nothing is greater than it and it is greater than nothing.
static rush_tensor *embedding_bag_argmax(const rush_call *c) {
    rush_tensor *index = c->in[INDEX], *rows = rush_embedding(index, c->in[TABLE]), *none = rush_integer(index->numel);
    rush_tensor *bags = rush_expand_as(rush_unsqueeze(c->in[BAGS], 1), rows),
                *places = rush_unsqueeze(rush_positions(index->numel), 1);
    rush_ints shape = shape_of_bags((int64_t[2]){0}, c);
    rush_tensor *nobody = rush_new_full_with(rows, shape, none, RUSH_INT64), *lowest = rush_number(-INFINITY);
    rush_tensor *first = rush_prim_scatter_reduce(nobody, 0, bags, rush_expand_as(places, rows), RUSH_MINIMUM);
    rush_tensor *starts = rush_eq(rush_gather(first, 0, bags), places);
    rows = rush_prim_where(rush_prim_where(rush_number(INFINITY), lowest, starts), rows, rush_isnan(rows));
    rush_tensor *best = rush_prim_scatter_reduce(rush_new_full(rows, shape, lowest), 0, bags, rows, RUSH_MAXIMUM);
    rush_tensor *winners = rush_prim_where(places, none, rush_eq(rows, rush_gather(best, 0, bags)));
    return rush_take(rush_pad_with(rush_cast(index, RUSH_INT64), RUSH_INTS(0, 1), "constant", rush_integer(-1)),
                     rush_prim_scatter_reduce(nobody, 0, bags, winners, RUSH_MINIMUM));
}
RUSH_OP(embedding_bag_argmax, "embedding_bag_argmax(Tensor table, Tensor index, Tensor bags, int count) [private]",
        .shape = embedding_bag_argmax_shape, .check = check_lists, .run = embedding_bag_argmax_run,
        .compose = embedding_bag_argmax);

// ---- The op

// Emitted code has neither kernel, so a program that is being recorded gets their compositions.
static rush_tensor *call_kernel(const rush_op *op, rush_list in, int64_t count) {
    rush_call call = {
        .op = op, .in = (rush_tensor **)in.items, .n_in = in.count, .attrs = &(embedding_bag_sum_attrs){count}};
    return rush_pending() ? NULL : rush_will_rerun_primitives() ? op->compose(&call) : rush_invoke(&call);
}

static rush_tensor *count_each(rush_tensor *index, int64_t size) {
    rush_tensor *ones = rush_ones_like_with(index, RUSH_INT64, RUSH_CONTIGUOUS_FORMAT);
    return rush_index_add(rush_new_zeros(ones, RUSH_INTS(size)), 0, index, ones);
}

// The same rows, whose gradients are divided by how often their index occurs.
static rush_tensor *scale_grad_by_freq(const rush_call *c) {
    rush_tensor *rows = c->in[0], *index = rush_cast(c->in[1], RUSH_INT64), *plain = rush_detach(rows);
    rush_tensor *counts = count_each(rush_flatten(index), ((const scale_grad_by_freq_attrs *)c->attrs)->size);
    rush_tensor *scaled = rush_true_divide(rush_prim_sub(rows, plain), rush_unsqueeze(rush_take(counts, index), -1));
    return rush_prim_add(plain, rush_zero_unless(rush_isfinite(plain), scaled));
}
RUSH_OP(scale_grad_by_freq, "scale_grad_by_freq(Tensor rows, Tensor index, int size) [private functional]",
        .compose = scale_grad_by_freq);

// For each index, the number of its bag.
static rush_tensor *bag_numbers(rush_tensor *index, rush_tensor *offsets) {
    if (!offsets) return rush_flatten(rush_expand_as(rush_unsqueeze(rush_positions(index->shape[0]), 1), index));
    if (!rush_require_index_dtype(offsets, RUSH_RUNTIME_ERROR)) return NULL;
    rush_tensor *ends = rush_pad_with(rush_cast(offsets, RUSH_INT64), RUSH_INTS(0, 1), "constant",
                                      rush_integer(index->numel)),
                *lengths = rush_diff(ends);
    if (!RUSH_REQUIRE(
            rush_item_int(rush_select(ends, 0, 0)) == 0 && !rush_item(rush_any(rush_lt(lengths, rush_integer(0)))),
            "the offsets must start at 0, never fall, and stay within the %" PRId64 " indices", index->numel))
        return NULL;
    return rush_repeat_interleave_with(rush_positions(offsets->numel), lengths, 0, index->numel);
}

// Padding, and whatever follows a last offset, goes into one more bag, which is dropped.
static rush_tensor *embedding_bag(const rush_call *c) {
    enum { SUM, MEAN, MAX };
    const embedding_bag_attrs *a = c->attrs;
    rush_tensor *index = c->in[0], *table = c->in[1], *offsets = c->in[2], *factors = c->in[3];
    int mode = RUSH_CHOICE("mode", a->mode, RUSH_VALUE_ERROR, "sum", "mean", "max");
    if (!RUSH_CHECK(offsets ? index->ndim == 1 && offsets->ndim == 1 && offsets->numel >= a->include_last_offset
                            : index->ndim == 2,
                    RUSH_VALUE_ERROR, "the input must be 2D without offsets, or 1D with 1D offsets, but has shape %s",
                    RUSH_SHAPE(index)) ||
        !RUSH_CHECK(!factors || rush_same_shape(factors, index), RUSH_VALUE_ERROR,
                    "per_sample_weights must have the input's shape %s, not %s", RUSH_SHAPE(index),
                    RUSH_SHAPE(factors)) ||
        !RUSH_CHECK(!factors || mode == SUM, RUSH_NOT_IMPLEMENTED, "per_sample_weights need mode='sum'") ||
        !RUSH_CHECK(!a->scale_grad_by_freq || mode != MAX, RUSH_VALUE_ERROR,
                    "mode='max' can't scale the gradient by frequency") ||
        !rush_require_same_dtype(table, factors))
        return NULL;
    int64_t count = offsets ? offsets->numel - a->include_last_offset : index->shape[0];
    if (!rush_require_dims("the weight", table, 2) || !rush_require_float(table) ||
        !rush_require_index_dtype(index, RUSH_RUNTIME_ERROR))
        return NULL;
    rush_tensor *flat = rush_flatten(index), *bags = bag_numbers(index, offsets), *result;
    const int64_t rows = table->shape[0], padding = a->padding_idx;
    if (padding != RUSH_NONE && rush_require_index(padding, -rows, rows, 0, RUSH_INDEX_ERROR))
        bags = rush_prim_where(bags, rush_integer(count),
                               rush_ne(flat, rush_integer(padding < 0 ? padding + rows : padding)));
    if (factors) factors = rush_flatten(factors);
    if (mode == MAX) {
        rush_tensor *leaders =
            call_kernel(&rush_op_embedding_bag_argmax, RUSH_LIST(rush_detach(table), flat, bags), count + 1);
        leaders = rush_slice(leaders, 0, 0, count);
        if (!offsets && padding == RUSH_NONE && index->numel) return rush_gather(table, 0, leaders);  // no bag is empty
        rush_tensor *has_rows = rush_ge(leaders, rush_integer(0));
        return rush_zero_unless(has_rows, rush_gather(table, 0, rush_zero_unless(has_rows, leaders)));
    }
    if (a->scale_grad_by_freq)
        result = sum_rows(rush_scale_grad_by_freq(rush_embedding(flat, table), flat, rows), bags, factors, count + 1);
    else result = call_kernel(&rush_op_embedding_bag_sum, RUSH_LIST(table, flat, bags, factors), count + 1);
    if (mode == MEAN)
        result =
            rush_true_divide(result, rush_unsqueeze(rush_clamp_min(count_each(bags, count + 1), rush_integer(1)), 1));
    return rush_cast(rush_slice(result, 0, 0, count), table->dtype);
}
RUSH_OP(
    embedding_bag,
    "embedding_bag(Tensor input, Tensor weight, Tensor? offsets=None, str mode='mean', |, Tensor? per_sample_weights=None, bool include_last_offset=False, "
    "int? padding_idx=None, bool scale_grad_by_freq=False) [functional]",
    .compose = embedding_bag);
