// A nest on its way: sweeps whose code is settled, but whose values have no addresses yet.
#pragma once

#include "compile/nests/statement.h"

// Where something is, for each index of some loops.
typedef struct {
    rush_space space;
    int index;
    rush_dtype dtype;
    int64_t offset;              // in bytes
    int64_t strides[RUSH_AXES];  // in elements
} rush_place;

typedef struct rush_member {
    rush_statement *s;
    int n_loops, axes[RUSH_AXES];  // of its sweep's loops. Its other axes are unrolled
    unsigned looped;
    struct rush_sweep_draft *sweep;
    struct rush_member *next;  // in that
    bool is_needed;            // outside the nest
    bool is_loaded;            // inside it
    rush_place home;           // by its own axes
} rush_member;

// An access is of a member, or else of an operand. That of a load is then the instruction's address.
typedef struct {
    rush_sweep_instruction instruction;
    rush_member *member;
    rush_position position;
    const rush_operand *operand;
} rush_draft_instruction;

typedef struct rush_sweep_draft {
    int index, n_members;
    rush_loops loops;
    rush_member *first, *last;  // a product is alone
    int n_instructions;
    rush_draft_instruction *instructions;
} rush_sweep_draft;

typedef struct {
    const rush_cluster *cluster;
    rush_heap *heap;
    int64_t short_axis;  // no longer one is unrolled, or passed over for the lanes
    int n_sweeps;
    rush_sweep_draft **sweeps;
    bool is_beyond_groups;  // some sweep does what a fusion group can't
} rush_nest_draft;

static inline bool rush_is_written(const rush_member *m) { return m->is_needed || m->is_loaded; }
static inline bool rush_is_product(const rush_sweep_draft *sweep) { return sweep->first->s->kind == RUSH_IR_MATMUL; }
// Whether its values are complete only when its loops end.
static inline bool rush_accumulates(const rush_member *m) { return m->s->folded & m->looped; }

// ---- sweeps.c

// Among these axes; or -1.
int rush_choose_lane_axis(const rush_statement *s, unsigned axes, int64_t short_axis);

// ---- expand.c

// Gives a sweep the code for its written members, and marks the members that this loads. False if it is too long.
bool rush_expand_sweep(rush_nest_draft *draft, rush_sweep_draft *sweep);

// ---- roundings.c

void rush_spare_roundings(rush_sweep_draft *sweep, rush_heap *heap);

// ---- layout.c

typedef struct {
    int64_t rows, chunk_rows, tile_rows;
} rush_tile_sizes;

// What the choice of those depends on.
typedef struct {
    int64_t tile_bytes;            // of the arrays that last for a tile
    double tile_work, chunk_work;  // of one tile, and of opening and closing a chunk
    double lane_work;              // the part of a tile's in which the lanes run down the rows
    int64_t most_sums;             // that a row adds to one total of its chunk; 0 if only whole tiles add
    bool has_totals, has_products;
} rush_nest_facts;

// NULL if a step has too many pointers, or after an error.
rush_nest *rush_lay_out_nest(const rush_nest_draft *draft, rush_tile_sizes sizes, rush_heap *heap,
                             rush_nest_facts *facts);

// ---- steps.c

// Joins neighbouring loops that every address passes through as one.
void rush_merge_loops(rush_nest_step *step);
// Decides how a sweep keeps what it folds along the lanes.
void rush_choose_totals(rush_nest_step *sweep, int64_t tile_rows);
// Of one call, in vector instructions.
double rush_step_work(const rush_nest_step *step, rush_dtype compute, int64_t rows);
