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
    int64_t shares;    // for combine_share
} rush_blocks_args;

#ifdef ELEM_BITS
#include "kernels/reduction/reduce.h"

// Inlined for each common size of block, which turns the memcpy into a move.
VECTOR void move_rows(const bool puts, char *indexed, char *packed, const int64_t *rows, int64_t count, int64_t size,
                      const int64_t bytes) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {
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
        else if (bytes == 4 && size == 4) move_rows(puts, indexed, packed, rows, count, 4, 4);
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

// For one large group. A hash gives each place to one share, which takes that place's blocks in their order, so the
// result is the same for any number of shares. The places are too scattered for the CPU to foresee.
static void combine_share(const rush_blocks_args *a, int64_t begin, int64_t end, void *scratch) {
    enum { BATCH = 1024, AHEAD = 8 };
    const rush_places *p = &a->places;
    const int64_t ahead_bytes = rush_smaller(p->block * sizeof(elem), 512);
    elem *indexed = (elem *)a->indexed + p->groups[0];
    const elem *packed = a->packed;
    for (int64_t first = 0; first < p->n_rows; first += BATCH) {
        int64_t own[BATCH], count = 0;
        for (int64_t i = first; i < rush_smaller(first + BATCH, p->n_rows); i++) {
            const int64_t share = (((uint64_t)p->rows[i] * 0x9e3779b97f4a7c15u) >> 32) * a->shares >> 32;
            own[count] = i;
            count += share >= begin && share < end;
        }
        for (int64_t k = 0; k < count; k++) {
            for (int64_t at = 0; k + AHEAD < count && at < ahead_bytes; at += 64) {
                __builtin_prefetch((char *)(indexed + p->rows[own[k + AHEAD]]) + at, 1);
                __builtin_prefetch((const char *)(packed + own[k + AHEAD] * p->block) + at);
            }
            combine_rows(a->how, indexed, p->rows + own[k], packed + own[k] * p->block, 1, p->block);
        }
    }
}
RUSH_KERNEL(combine_share, ALL);  // an item is a share
#endif
