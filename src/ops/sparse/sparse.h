// Sparse tensors.
//
//   tensor (RUSH_SPARSE) ---> storage with no data ---> contents     the index and value tensors that the user sees
//                                                          `------> pattern     which positions are stored
//
// A pattern is the sorted list of the stored positions, whatever the layout. It is checked when it is made, never
// changes, and keeps what products need, so tensors that share one share that work.
//
// Two functions have derivatives: rush_entries_of takes a tensor apart into a pattern and dense values, and
// rush_assemble puts one together. Every op on sparse tensors is dense ops and products between those two, so a sparse
// tensor's gradient has its pattern.
#pragma once

#include "autograd/autograd.h"
#include "call/common.h"
#include "ops/sparse/rules.h"

// ---- Patterns (pattern.c). What these return belongs to the innermost scope, and is NULL after an error.

typedef struct {
    rush_tensor *handle;  // holding this holds the pattern
    rush_dims shape;      // of the sparse dimensions, with a compressed layout's batch
    int64_t count;
    rush_tensor *keys;  // int64 [count]: the positions in row-major order, ascending
    // Made when first needed.
    rush_tensor *_Atomic coordinates, *_Atomic by_row, *_Atomic by_column, *_Atomic transposed;
} rush_pattern;

static inline rush_pattern *rush_pattern_in(const rush_tensor *handle) {
    return handle ? handle->storage->context : NULL;
}

// A list of positions, in any order and with repeats, as a pattern.
typedef struct {
    rush_pattern *pattern;
    rush_tensor *places;  // of each item in the pattern; NULL if the list is the pattern's own
} rush_grouping;

// The caller vouches that the keys are in range, and that nothing will write to them.
rush_grouping rush_group_keys(rush_tensor *keys, rush_ints shape);
// From integers [shape.count, n], which are checked.
rush_grouping rush_group_coordinates(rush_tensor *coordinates, rush_ints shape);
// Sums a value for each item into one for each of the pattern's positions.
rush_tensor *rush_sum_groups(rush_grouping g, rush_tensor *values);

rush_tensor *rush_coordinates_of(rush_pattern *p);  // [dimensions, count]; not to be written
bool rush_same_pattern(const rush_pattern *a, const rush_pattern *b);

// The entries of a pattern of two or more dimensions, a line at a time. A batch of matrices is one matrix with blocks
// on its diagonal.
typedef struct {
    int64_t count;                    // of lines
    rush_tensor *offsets, *crossing;  // [count + 1] and, for each entry, the line that crosses there
    rush_tensor *order;               // each entry's place in the pattern; NULL for rows
} rush_lines;

rush_lines rush_rows_of(rush_pattern *p);
rush_lines rush_columns_of(rush_pattern *p);
// With the last two dimensions exchanged. Its entries are in the order of rush_columns_of.
rush_pattern *rush_transposed_pattern(rush_pattern *p);

// A stable sort of keys below `limit`. `order` gets where each came from (sort.c).
bool rush_sort_keys(int64_t *sorted, int64_t *order, const int64_t *keys, int64_t count, int64_t limit);

// ---- Contents (contents.c)

typedef struct {
    rush_layout layout;
    rush_dtype index_dtype;
    int dense_dims;
    bool is_coalesced;    // as the user knows it
    rush_tensor *values;  // [nnz, dense...], after any batch of a compressed layout
    // One of these two is always there, and gives the other when that is asked for.
    rush_tensor *indices, *offsets;  // offsets for a compressed layout only
    rush_tensor *pattern, *places;   // a grouping of the values
    uint32_t version;                // of the indices, when the two last agreed
} rush_contents;

bool rush_allow_sparse(void);  // fails where calls are being traced
// A copy, whose tensors the innermost scope holds. Its values are NULL after an error.
rush_contents rush_contents_of(const rush_tensor *t);
rush_contents rush_contents_with_pattern(const rush_tensor *t);
rush_contents rush_contents_with_indices(const rush_tensor *t);
void rush_set_contents(const rush_tensor *t, const rush_contents *contents);
// With no history.
rush_tensor *rush_new_sparse(rush_ints shape, const rush_contents *contents);
// The same memory, with no history and outside any transform: what contents and patterns hold.
rush_tensor *rush_bare_alias(rush_tensor *t);

// ---- Entries (entries.c)

typedef struct {
    rush_layout layout;
    rush_dtype index_dtype;
    rush_pattern *pattern;  // NULL after an error
    rush_tensor *values;    // [pattern->count, dense...]
} rush_entries;

rush_entries rush_entries_of(rush_tensor *t);
rush_tensor *rush_assemble(rush_entries e);
// A tensor like the one that `like` came from, with these values for a grouping's items.
rush_tensor *rush_assemble_groups(rush_entries like, rush_grouping g, rush_tensor *values);
static inline rush_tensor *rush_with_values(rush_entries e, rush_tensor *values) {
    e.values = values;
    return rush_assemble(e);
}

// The same tensor, with more or fewer of its dimensions sparse.
rush_entries rush_with_sparse_dims(rush_entries e, int count);
// What a dense or sparse tensor has at a pattern's positions.
rush_tensor *rush_values_at(rush_tensor *t, rush_pattern *p);
// The positions that any of the sparse tensors in the list stores. They have one shape.
rush_entries rush_union_of(rush_list tensors);
// Those entries for which the bool vector is true.
rush_entries rush_chosen_entries(rush_entries e, rush_tensor *chosen);
// `t` with a first dimension of `count`, and then its own from `from` on.
rush_ints rush_rows_like(rush_dims *room, int64_t count, const rush_tensor *t, int from);

// For runs of integers from each start to before its end: the run that each integer is in, and the integer (shape.c).
rush_list rush_spread_runs(rush_tensor *starts, rush_tensor *ends);

// Makes a sparse tensor show another's contents, as an in-place op does (dispatch.c).
rush_tensor *rush_assign_sparse(rush_tensor *dest, rush_tensor *source);

// ---- Products (multiply.c). The dense matrices have a row for each line, so a batch lies along their first dimension.

rush_tensor *rush_multiply_entries(rush_entries e, rush_tensor *x, bool transposed);
// For each entry, the dot product of its row of `a` and its column's row of `b`.
rush_tensor *rush_sample_product(rush_pattern *p, rush_tensor *a, rush_tensor *b);
// The greatest or the least term of each sum of the product, and 0 where there is none.
rush_tensor *rush_extreme_terms(rush_entries e, rush_tensor *x, bool least);

static inline bool rush_require_sparse(const char *name, const rush_tensor *t) {
    return RUSH_REQUIRE(rush_is_sparse(t), "%s must be sparse, but is strided", name);
}
