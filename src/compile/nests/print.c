// A nest as text. docs/compiler.md explains the notation.
#include "compile/nests/nest.h"

static void print_loops(rush_buffer *text, const rush_loops *loops) {
    for (int l = 0; l < loops->count; l++) {
        rush_buffer_printf(text, l ? ", " : " [");
        if (l != loops->rows) rush_buffer_printf(text, "%" PRId64, loops->sizes[l]);
        else if (loops->per_row > 1) rush_buffer_printf(text, "rows*%" PRId64, loops->per_row);
        else rush_buffer_printf(text, "rows");
    }
    rush_buffer_printf(text, "]");
}

static void print_pointer(rush_buffer *text, const rush_pointer *p) {
    if (p->space == RUSH_IN_PLAN) rush_buffer_printf(text, " %%%d", p->index);
    if (p->space == RUSH_IN_THREAD) rush_buffer_printf(text, " t%d", p->index);
    if (p->space == RUSH_IN_TOTALS) rush_buffer_printf(text, " total");
}

static bool has_access(const rush_nest_step *sweep, int pointer, rush_opcode code) {
    for (const rush_sweep_instruction *i = sweep->instructions; i < sweep->instructions + sweep->n_instructions; i++) {
        if (i->code == code && i->address.pointer == pointer) return true;
    }
    return false;
}

static void print_sweep(rush_buffer *text, const rush_nest_step *sweep) {
    static const struct {
        rush_opcode code;
        const char *verb;
    } accesses[] = {{RUSH_LOAD, "loads"}, {RUSH_STORE, "stores"}, {RUSH_FOLD, "folds"}};
    int formulas = 0;
    for (int v = 0; v < sweep->n_instructions; v++) formulas += sweep->instructions[v].code == RUSH_APPLY;
    rush_buffer_printf(text, " of %d", formulas);
    for (int a = 0; a < RUSH_LENGTH(accesses); a++) {
        bool is_first = true;
        for (int k = 0; k < sweep->n_pointers; k++) {
            if (sweep->pointers[k].space == RUSH_IN_NUMBERS || !has_access(sweep, k, accesses[a].code)) continue;
            if (is_first) rush_buffer_printf(text, ", %s", accesses[a].verb);
            is_first = false;
            print_pointer(text, &sweep->pointers[k]);
        }
    }
}

void rush_print_nest(rush_buffer *text, const char *indent, const rush_nest *nest) {
    static const char *const moments[] = {
        [RUSH_STARTING] = "once ", [RUSH_OPENING] = "first ", [RUSH_EACH_TILE] = "", [RUSH_CLOSING] = "last "};
    static const char *const kinds[] = {[RUSH_SWEEP] = "sweep",
                                        [RUSH_CLEAR] = "clear",
                                        [RUSH_PACK] = "pack",
                                        [RUSH_UNPACK] = "unpack",
                                        [RUSH_MULTIPLY] = "multiply"};
    rush_buffer_printf(text, " of %" PRId64 " rows, in chunks of %" PRId64 " and tiles of %" PRId64 "\n", nest->rows,
                       nest->chunk_rows, nest->tile_rows);
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) {
        for (const rush_nest_step *step = nest->steps[moment]; step; step = step->next) {
            rush_buffer_printf(text, "%s  %s%s", indent, moments[moment], kinds[step->kind]);
            print_loops(text, &step->loops);
            for (int k = 0; step->kind != RUSH_SWEEP && k < step->n_pointers; k++)
                print_pointer(text, &step->pointers[k]);
            if (step->kind == RUSH_SWEEP) print_sweep(text, step);
            rush_buffer_printf(text, "\n");
        }
    }
}

void rush_summarize_nest(rush_buffer *text, const rush_nest *nest) {
    int sweeps = 0, products = 0;
    for (const rush_nest_step *step = nest->steps[RUSH_EACH_TILE]; step; step = step->next) {
        sweeps += step->kind == RUSH_SWEEP;
        products += step->kind == RUSH_MULTIPLY;
    }
    rush_buffer_printf(text, "nest of %d ops: %s, %" PRId64 " rows in tiles of %" PRId64 ", sweeps %d, products %d",
                       nest->n_statements, rush_dtypes[nest->compute].name, nest->rows, nest->tile_rows, sweeps,
                       products);
}
