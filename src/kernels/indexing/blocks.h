// Moving blocks of elements between listed places and a packed array.
#pragma once

#include "kernels/kernels.h"

// Block (g, i) starts at element groups[g] + rows[g * row_step + i] of the indexed array, and is number g * n_rows + i
// when packed.
typedef struct {
    const int64_t *groups, *rows;
    int64_t n_groups, n_rows, block;
    int64_t row_step;  // 0 if the groups share their rows
} rush_places;

typedef struct {
    rush_places places;
    void *indexed, *packed;
    int64_t element_bytes;
    rush_reducer how;  // for combine_blocks
} rush_blocks_args;

#ifdef ELEM_BITS
#include "kernels/reduction/reduce.h"

// Inlined for each common size of block, which turns the memcpy into a move.
VECTOR void move_rows(const bool puts, char *indexed, char *packed, const int64_t *rows, int64_t count, int64_t size,
                      const int64_t bytes) {
    for (int64_t i = 0; i < count; i++) {
        if (puts) memcpy(indexed + rows[i] * size, packed + i * bytes, bytes);
        else memcpy(packed + i * bytes, indexed + rows[i] * size, bytes);
    }
}

VECTOR void move_blocks(const bool puts, const rush_blocks_args *a, int64_t begin, int64_t end) {
    const rush_places *p = &a->places;
    const int64_t size = a->element_bytes, bytes = p->block * size;
    int64_t first = begin % p->n_rows;
    for (int64_t group = begin / p->n_rows; begin < end; group++) {
        const int64_t count = rush_smaller(p->n_rows - first, end - begin),
                      *rows = p->rows + group * p->row_step + first;
        char *indexed = (char *)a->indexed + p->groups[group] * size, *packed = (char *)a->packed + begin * bytes;
        if (bytes == 1) move_rows(puts, indexed, packed, rows, count, size, 1);
        else if (bytes == 2) move_rows(puts, indexed, packed, rows, count, size, 2);
        else if (bytes == 4) move_rows(puts, indexed, packed, rows, count, size, 4);
        else if (bytes == 8) move_rows(puts, indexed, packed, rows, count, size, 8);
        else move_rows(puts, indexed, packed, rows, count, size, bytes);
        begin += count;
        first = 0;
    }
}

static void take_blocks(const rush_blocks_args *a, int64_t begin, int64_t end, void *scratch) {
    move_blocks(false, a, begin, end);
}
RUSH_KERNEL(take_blocks, UNTYPED);  // an item is a block

// Only different groups are sure to write different places.
static void put_blocks(const rush_blocks_args *a, int64_t begin, int64_t end, void *scratch) {
    move_blocks(true, a, begin * a->places.n_rows, end * a->places.n_rows);
}
RUSH_KERNEL(put_blocks, UNTYPED);  // an item is a group

static void combine_blocks(const rush_blocks_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_places *p = &a->places;
    for (int64_t group = begin; group < end; group++)
        combine_rows(a->how, (elem *)a->indexed + p->groups[group], p->rows + group * p->row_step,
                     (const elem *)a->packed + group * p->n_rows * p->block, p->n_rows, p->block);
}
RUSH_KERNEL(combine_blocks, ALL);  // an item is a group
#endif
