// A step's loops: making them fewer, where its totals are kept, and what they cost.
#include "compile/nests/draft.h"

// ---- Merging

typedef struct {
    rush_strided *address;
    rush_box *box;
} access;

static int count_accesses(const rush_nest_step *step) { return step->kind == RUSH_SWEEP ? step->n_instructions : 2; }

static access access_at(rush_nest_step *step, int i) {
    if (step->kind == RUSH_SWEEP) return (access){&step->instructions[i].address, &step->instructions[i].box};
    return (access){i ? &step->far : &step->near, i ? NULL : &step->box};
}

static bool can_merge(rush_nest_step *step, int outer) {
    const rush_loops *loops = &step->loops;
    const int64_t inner_size = loops->sizes[outer + 1];
    if (outer + 1 == loops->rows) return false;
    for (int i = 0; i < count_accesses(step); i++) {
        const access a = access_at(step, i);
        if ((a.box && a.box->limits >> outer & 3) ||
            a.address->strides[outer] != a.address->strides[outer + 1] * inner_size)
            return false;
    }
    return true;
}

static void remove_item(int64_t *items, int index) {
    memmove(items + index, items + index + 1, (RUSH_AXES - 1 - index) * sizeof *items);
    items[RUSH_AXES - 1] = 0;
}

static void merge(rush_nest_step *step, int outer) {
    rush_loops *loops = &step->loops;
    if (outer == loops->rows) loops->per_row *= loops->sizes[outer + 1];
    loops->rows -= loops->rows > outer;
    loops->sizes[outer + 1] *= loops->sizes[outer];
    loops->count--;
    remove_item(loops->sizes, outer);
    for (int i = 0; i < count_accesses(step); i++) {
        const access a = access_at(step, i);
        remove_item(a.address->strides, outer);
        if (!a.box) continue;
        const unsigned outside = (1u << outer) - 1;
        a.box->limits = (a.box->limits & outside) | (a.box->limits >> 1 & ~outside);
        remove_item(a.box->low, outer);
        remove_item(a.box->high, outer);
    }
}

void rush_merge_loops(rush_nest_step *step) {
    for (int outer = step->loops.count - 2; outer >= 0; outer--) {
        if (can_merge(step, outer)) merge(step, outer);
    }
}

// ---- Totals

static bool folds_loop_with_lanes(const rush_nest_step *sweep, int l) {
    for (const rush_sweep_instruction *i = sweep->instructions; i < sweep->instructions + sweep->n_instructions; i++) {
        if (rush_folds_lanes(sweep, i) && i->address.strides[l]) return false;
    }
    return true;
}

void rush_choose_totals(rush_nest_step *sweep, int64_t tile_rows) {
    enum { SHORT_BODY = 10, FEWEST_LANES = 32 };
    const int lane = rush_lane_loop(&sweep->loops);
    const int64_t length = rush_loop_size(&sweep->loops, lane, tile_rows);
    int cost = 0, folds = 0;
    bool has_edges = false;
    for (int v = sweep->n_uniform; v < sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &sweep->instructions[v];
        cost += i->code == RUSH_APPLY ? rush_formula_cost(i->op) : 1;
        folds += rush_folds_lanes(sweep, i);
        has_edges |= i->box.limits >> lane & 1;
    }
    sweep->has_many_totals = folds && folds <= 2 && cost <= SHORT_BODY && length >= FEWEST_LANES && !has_edges;
    sweep->totals_loop = lane;
    for (int64_t terms = length; sweep->totals_loop > 0; sweep->totals_loop--) {
        terms *= rush_loop_size(&sweep->loops, sweep->totals_loop - 1, tile_rows);
        if (terms > RUSH_LONGEST_SUM || !folds_loop_with_lanes(sweep, sweep->totals_loop - 1)) break;
    }
}

// ---- Costs, for a vector of 32 bytes, so that a plan is the same on any machine

enum { VECTOR_BYTES = 32, CALL_WORK = 40, LOOP_WORK = 6, LANE_FOLD_WORK = 10, PARTIAL_WORK = 4 };

static double sweep_work(const rush_nest_step *sweep, double rounds, int64_t length, int64_t lanes, int64_t rows) {
    double once = LOOP_WORK, each = 1, fold = LANE_FOLD_WORK;
    for (int l = sweep->totals_loop; l < rush_lane_loop(&sweep->loops); l++)
        fold /= (double)rush_loop_size(&sweep->loops, l, rows);
    for (int v = 0; v < sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &sweep->instructions[v];
        const double own = i->code == RUSH_APPLY   ? rush_formula_cost(i->op)
                           : i->code == RUSH_ROUND ? RUSH_ROUNDING_COST
                                                   : 1;
        *(i->varies ? &each : &once) += own;
        // The interpreter's dispatch counts a little too.
        once += 0.5 + (rush_folds_lanes(sweep, i) ? fold : 0);
        if (i->varies && rush_has_address(i) && length % lanes) once += PARTIAL_WORK;
        if (i->code == RUSH_FOLD && !rush_folds_lanes(sweep, i)) each += 2;
        if (rush_accesses_halves(sweep, i)) each += 2;
    }
    return rounds * (once + (double)rush_ceil_div(length, lanes) * each);
}

static double transfer_work(const rush_nest_step *step, rush_dtype compute, double rounds, int64_t length,
                            int64_t lanes) {
    const int last = rush_lane_loop(&step->loops);
    const bool transposes = last > 0 && step->far.strides[last - 1] == 1 && step->loops.sizes[last - 1] >= lanes;
    const bool converts = rush_dtype_at(step, &step->far) != compute;
    const double each = step->far.strides[last] != 1 ? (transposes && !converts ? 1 : 3)
                        : converts                   ? 0.75
                                                     : 2.0 / (double)lanes;
    return rounds * (LOOP_WORK + (double)length * each);
}

double rush_step_work(const rush_nest_step *step, rush_dtype compute, int64_t rows) {
    const rush_loops *loops = &step->loops;
    const int64_t lanes = VECTOR_BYTES / rush_dtypes[compute].size;
    const int64_t length = rush_loop_size(loops, rush_lane_loop(loops), rows);
    double rounds = 1;
    for (int l = 0; l < rush_lane_loop(loops); l++) rounds *= (double)rush_loop_size(loops, l, rows);
    switch (step->kind) {
        case RUSH_SWEEP: return CALL_WORK + sweep_work(step, rounds, length, lanes, rows);
        case RUSH_CLEAR: return CALL_WORK + (double)length / (double)lanes;
        case RUSH_MULTIPLY: return 4 * CALL_WORK + 1.5 * rounds * (double)length / (double)lanes;
        default: return 3 * CALL_WORK + transfer_work(step, compute, rounds, length, lanes);
    }
}
