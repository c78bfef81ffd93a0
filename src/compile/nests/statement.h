// The loop compiler's view of a plan: buffers as formulas of their coordinates.
//
//   nodes --statements.c, axes.c--> statements --clusters.c--> clusters --sweeps.c, layout.c--> nests
//
// A statement defines all of one buffer, once. Its axes are those of its result and, for a reduction or a product,
// those that it folds. Views and broadcasts are positions: each coordinate of the source as a multiple of one of the
// reader's. What `pad`, `cat` and `roll` write in parts is one statement with a piece for each part.
//
// A cluster is the statements that can share a loop over rows. Clusters run in phases. Those of one phase are
// independent, and are followed by that phase's plain nodes, the ones that no nest takes.
#pragma once

#include "compile/nests/nest.h"
#include "compile/passes/iteration_space.h"

// Below this many elements, everything is in cache anyway.
enum { RUSH_LARGE_STATEMENT = 8192 };

// base + step * index[axis], where an axis of -1 leaves the base.
typedef struct {
    int axis;
    int64_t step, base;
} rush_coordinate;

// No two coordinates have one axis.
typedef struct {
    rush_coordinate at[RUSH_AXES];
} rush_position;

typedef struct rush_statement rush_statement;

typedef struct {
    const rush_operand *operand;
    int64_t offset, strides[RUSH_AXES];  // in elements, from the operand's first
    int64_t repeats;                     // how often each element is read
    rush_statement *source;              // if a position can say what is read; else it can only be loaded
    rush_position position;
} rush_source_read;

// A later piece hides an earlier one.
typedef struct {
    const rush_op *op;  // NULL for a copy
    rush_box box;
    int n_reads;
    rush_source_read *reads;
} rush_statement_piece;

typedef struct rush_cluster {
    struct rush_cluster *merged;  // into that one
    struct rush_cluster *next;    // in its phase
    int phase, n_members;
    int64_t largest;
    rush_statement *first, *last;
    rush_ir_node *node;  // once it is a nest
} rush_cluster;

// A value is near for the other sweeps of its cluster, and far for other clusters.
typedef enum { RUSH_NEAR, RUSH_FAR, RUSH_DISTANCES } rush_distance;

typedef struct {
    int readers;       // sweeps or clusters
    const void *last;  // of those
    int cost;          // of computing it again
    bool is_recomputed;
} rush_reuse;

enum { RUSH_AXIS_M, RUSH_AXIS_N, RUSH_AXIS_K };  // of a product

struct rush_statement {
    rush_ir_kind kind;
    rush_dtype compute, dtype;
    rush_reducer reducer;
    int buffer;
    int last_node;
    int n_axes;
    unsigned folded;                               // axes
    int64_t sizes[RUSH_AXES], strides[RUSH_AXES];  // in its buffer; 0 if folded
    int64_t numel;                                 // over all axes
    int n_pieces;
    rush_statement_piece *pieces;
    bool is_stored;      // something reads its buffer that can't do otherwise
    bool is_multiplied;  // a product reads it

    // clusters.c
    int64_t uses;       // of each element, by readers that might compute it themselves
    int weight;         // the statements that one of its elements takes, with those that are inlined
    bool is_displaced;  // some reader takes only part of it, or takes it shifted
    bool is_broadcast;  // some reader takes each element many times
    bool is_inlined;    // every reader that can computes it itself
    unsigned folded_later;
    rush_cluster *cluster;
    rush_statement *next;  // in that
    int row_axis;
    bool is_read_at_home;  // in its own cluster
    rush_reuse reuse[RUSH_DISTANCES];

    struct rush_member *member;  // while its cluster is being made a nest
    struct rush_known_value *known;
};

typedef struct {
    rush_plan *plan;
    rush_heap *scratch;
    // The plan's live nodes, and its buffers. An in-place op that replaces all of a temporary has a new one.
    int n_nodes, n_buffers;
    rush_ir_node *nodes;
    rush_ir_buffer *buffers;
    // For each node. Nothing is overwritten inside a segment, so only reads after writes order its nodes.
    int *segments, *phases;
    rush_statement **owners;
    int n_statements, n_phases;
    rush_statement *statements;  // in order
    rush_cluster **clusters;     // of each phase
} rush_nesting;

#define EACH_READ(s, read)                                                                                 \
    for (const rush_statement_piece *piece_ = (s)->pieces; piece_ < (s)->pieces + (s)->n_pieces; piece_++) \
        for (rush_source_read *read = piece_->reads; read < piece_->reads + piece_->n_reads; read++)

// It takes each element so many times that fetching or making one costs next to nothing.
static inline bool rush_is_broadcast_read(const rush_source_read *read) { return read->repeats >= 8; }
static inline bool rush_folds_axis(const rush_statement *s, int axis) { return s->folded >> axis & 1; }
static inline int64_t rush_axes_product(const rush_statement *s, unsigned axes) {
    int64_t product = 1;
    for (int a = 0; a < s->n_axes; a++) product *= axes >> a & 1 ? s->sizes[a] : 1;
    return product;
}
static inline bool rush_is_axis(rush_coordinate c, int axis) { return c.axis == axis && c.step == 1 && !c.base; }

// ---- axes.c

// How a node counts through its elements, outermost first. The strides are those of its reads, and then of its result.
typedef struct {
    int count, n_operands;
    bool is_fixed;
    const rush_operand *operands[RUSH_MAX_OPERANDS + 1];
    int64_t sizes[RUSH_AXES], strides[RUSH_MAX_OPERANDS + 1][RUSH_AXES];
} rush_node_axes;

// As few as there can be. False if that is too many.
bool rush_find_axes(rush_node_axes *axes, const rush_ir_node *node);
// Splits the nodes' axes until those that meet in a buffer agree. `axes` is NULL for a node that has none. Returns
// where each buffer that they write is split.
rush_splits *rush_agree_on_axes(const rush_nesting *n, rush_node_axes *const *axes);
// Where in a statement's buffer operand k of a node is. False if no position can say that.
bool rush_find_position(rush_position *position, const rush_statement *s, const rush_node_axes *axes, int k);
rush_position rush_own_position(void);
// Where the source of a read is, when its reader is `at` that position.
rush_position rush_follow_read(const rush_source_read *read, const rush_position *at);

// ---- nodes.c

// Gives it its nodes, buffers and segments. False after an error.
bool rush_prepare_nodes(rush_nesting *n);

// ---- statements.c

void rush_find_statements(rush_nesting *n);

// ---- clusters.c

// Gives each node its phase.
void rush_find_clusters(rush_nesting *n);
// Calls `visit` with each read that remains once the inlined statements are written out.
typedef void rush_leaf_visitor(void *context, const rush_source_read *read, const rush_position *source_at);
void rush_visit_leaves(const rush_statement *s, rush_leaf_visitor *visit, void *context);

// ---- recompute.c

// Notes that `reader`, a sweep or a cluster, wants the statement from that distance.
void rush_note_reader(rush_statement *s, rush_distance distance, const void *reader);
// Decides whether such readers compute it again. Its sources must have been decided.
void rush_weigh_recomputing(rush_statement *s, rush_distance distance, bool is_possible);

// ---- sweeps.c

// The cluster as a nest, which stores those of its members that are `needed`. NULL if plain nodes would do as well.
rush_nest *rush_build_nest(const rush_nesting *n, const rush_cluster *cluster, const bool *needed);
