// Finds the roundings to a half type that built code can shorten or leave out. They are most of such a sweep's work.
//
// Rounding to bfloat16 adds to a float's bits, which could carry a NaN into a number, so it tests for one and gives the
// one NaN that eager code does. A NaN whose low half is zero can't carry, and plain arithmetic on such values makes no
// other. There the test matters only for the NaN's sign and payload, which few values show.
#include "compile/nests/draft.h"

typedef struct {
    rush_dtype half;  // the type that has all its values, if any
    bool is_tame;     // its NaNs' low halves are zero
    bool is_shown;    // its NaNs' bits may reach memory, or a number's sign
} value_facts;

static bool changes_only_signs(const rush_op *op) {
    return op == &rush_op_neg || op == &rush_op_abs || op == rush_op_neg.chains[0];
}

static bool reads_signs(const rush_op *op) { return op == &rush_op_copysign || op == rush_op_copysign.chains[0]; }

static void find_half_values(const rush_sweep_draft *sweep, value_facts *facts) {
    for (int v = 0; v < sweep->n_instructions; v++) {
        const rush_draft_instruction *d = &sweep->instructions[v];
        const rush_sweep_instruction *i = &d->instruction;
        rush_dtype dtype = RUSH_AUTO;
        if (i->code == RUSH_ROUND) dtype = i->dtype;
        else if (i->code == RUSH_APPLY && changes_only_signs(i->op)) dtype = facts[i->in[0]].half;
        else if (i->code == RUSH_LOAD && d->operand) dtype = d->operand->dtype;
        else if (i->code == RUSH_LOAD && !rush_accumulates(d->member)) dtype = d->member->s->dtype;
        facts[v].half = rush_is_half(dtype) ? dtype : RUSH_AUTO;

        bool inherits = i->code == RUSH_CHOOSE || (i->code == RUSH_APPLY && !i->op->cost);
        for (int k = 0; k < i->count; k++) inherits &= facts[i->in[k]].is_tame;
        facts[v].is_tame = dtype == RUSH_BFLOAT16 || (dtype && !rush_is_float(dtype)) || inherits;
    }
}

static rush_rounding choose_rounding(const rush_sweep_instruction *i, value_facts own, value_facts input) {
    if (own.is_shown) return RUSH_ROUNDS_ALL;
    if (input.half == i->dtype) return RUSH_ROUNDS_NOTHING;
    return i->dtype == RUSH_BFLOAT16 && input.is_tame ? RUSH_ROUNDS_NUMBERS : RUSH_ROUNDS_ALL;
}

void rush_spare_roundings(rush_sweep_draft *sweep, rush_heap *heap) {
    value_facts *facts = rush_is_product(sweep) ? NULL : RUSH_TAKE(heap, sweep->n_instructions, value_facts);
    if (!facts) return;
    find_half_values(sweep, facts);
    for (int v = sweep->n_instructions - 1; v >= 0; v--) {
        rush_sweep_instruction *i = &sweep->instructions[v].instruction;
        if (i->code == RUSH_ROUND) i->rounding = choose_rounding(i, facts[v], facts[i->in[0]]);
        const bool hides = i->code == RUSH_ROUND && i->dtype == RUSH_BFLOAT16;
        const bool shows = i->code == RUSH_STORE || (i->code == RUSH_APPLY && reads_signs(i->op));
        for (int k = 0; k < i->count; k++) facts[i->in[k]].is_shown |= shows || (facts[v].is_shown && !hides);
    }
}
