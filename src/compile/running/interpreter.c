// The first tier of a group's inner loop: strips that fit in L1 pass through the eager loops, one after another.
#include "compile/plan.h"

enum { STRIP_BYTES = 2048, TEMPORARY_BYTES = 32 << 10, MOST_VALUES = RUSH_MOST_ACCESSES + RUSH_MOST_FUSED };

// ---- Where each value lives

// The stored access that instruction i can write directly: one whose old values nothing needs after it. Or -1.
static int own_access(const rush_fusion_group *g, int i, const int *last_use) {
    for (int k = g->n_loads; k < g->tiling.n_accesses; k++) {
        bool usable = !g->interpreter_tiling.accesses[k].twin && g->memrefs[k].value == g->n_scalars + g->n_loads + i;
        for (int j = 0; usable && j < g->n_loads; j++)
            usable = g->memrefs[j].operand.index != g->memrefs[k].operand.index || last_use[g->n_scalars + j] <= i;
        if (usable) return k;
    }
    return -1;
}

static void set_source(const rush_fusion_group *g, rush_instruction *instruction, int k, int place) {
    int access = place - g->n_scalars;
    instruction->from[k] = place;
    instruction->n_sources = k + 1;
    if (access < 0 || (access < g->n_loads && g->interpreter_tiling.accesses[access].mode == RUSH_REPEATED))
        instruction->single |= 1u << k;
}

// An op and then its slope, of the same row, are one loop.
static void try_pairing(rush_fusion_group *g, rush_instruction *value, rush_instruction *slope) {
    if (!value->op || !slope->op || !slope->op->paired_loops || slope->op != value->op->chains[0] ||
        slope->in[1] != value->in[0] || slope->single != 1)
        return;
    slope->loop = slope->op->paired_loops[rush_isa_row][rush_element_column(g->tiling.compute)];
    slope->from[slope->n_sources++] = value->to;
    value->n_sources = 0;
    g->n_paired++;
}

void rush_allocate_registers(rush_fusion_group *g) {
    const int inputs = g->n_scalars + g->n_loads, first_temporary = g->n_scalars + g->tiling.n_accesses;
    int places[MOST_VALUES], last_use[MOST_VALUES], spare[RUSH_MOST_FUSED], n_spare = 0;
    for (int v = 0; v < inputs + g->n_instructions; v++) {
        places[v] = v;
        last_use[v] = -1;
    }
    for (int i = 0; i < g->n_instructions; i++) {
        for (int k = 0; k < g->instructions[i].count; k++) last_use[g->instructions[i].in[k]] = i;
    }
    for (int k = g->n_loads; k < g->tiling.n_accesses; k++) last_use[g->memrefs[k].value] = g->n_instructions;

    for (int i = 0; i < g->n_instructions; i++) {
        rush_instruction *instruction = &g->instructions[i];
        if (instruction->op)
            instruction->loop = instruction->op->loops[rush_isa_row][rush_element_column(g->tiling.compute)];
        for (int k = 0; k < instruction->count; k++) {
            int value = instruction->in[k];
            set_source(g, instruction, k, places[value]);
            if (last_use[value] == i && places[value] >= first_temporary) {
                spare[n_spare++] = places[value];
                last_use[value] = -1;
            }
        }
        int access = own_access(g, i, last_use);
        places[inputs + i] = instruction->to = access >= 0 ? g->n_scalars + access
                                               : n_spare   ? spare[--n_spare]
                                                           : first_temporary + g->n_temporaries++;
        if (i) try_pairing(g, instruction - 1, instruction);
    }
    g->n_interpreted = g->n_instructions;
    for (int k = g->n_loads; k < g->tiling.n_accesses; k++) {
        if (g->interpreter_tiling.accesses[k].twin || places[g->memrefs[k].value] == g->n_scalars + k) continue;
        rush_instruction *copy = &g->instructions[g->n_interpreted++];
        copy->count = 1;
        copy->to = g->n_scalars + k;
        set_source(g, copy, 0, places[g->memrefs[k].value]);
    }
}

bool rush_is_read_before_written(const rush_fusion_group *g, int load, int store) {
    bool written = false;
    for (const rush_instruction *i = g->instructions; i < g->instructions + g->n_interpreted; i++) {
        for (int k = 0; written && k < i->count; k++) {
            if (i->from[k] == g->n_scalars + load) return false;
        }
        written |= i->to == g->n_scalars + store;
    }
    return true;
}

// ---- Running

static void run_strip(const rush_fusion_group *g, char *const *places, int64_t n) {
    for (const rush_instruction *i = g->instructions, *end = i + g->n_interpreted; i < end; i++) {
        const void *in[RUSH_MAX_OPERANDS];
        if (!i->n_sources) continue;
        for (int k = 0; k < i->n_sources; k++) in[k] = places[i->from[k]];
        if (i->loop) i->loop(n, places[i->to], in, i->single);
        else if (i->single) rush_kernels(g->tiling.compute)->fill(places[i->to], in[0], n);
        else memmove(places[i->to], in[0], n * g->tiling.size);
    }
}

void rush_interpret(const void *program, int64_t rows, int64_t columns, char *const *data, const int64_t *row_bytes,
                    const void *scalars) {
    const rush_fusion_group *g = program;
    const rush_tiling *t = &g->interpreter_tiling;
    _Alignas(64) char temporaries[TEMPORARY_BYTES];
    char *places[MOST_VALUES], **accesses = places + g->n_scalars;
    int strip_bytes =
        g->n_temporaries * STRIP_BYTES <= TEMPORARY_BYTES ? STRIP_BYTES : TEMPORARY_BYTES / RUSH_MOST_FUSED;
    int64_t strip = !rush_is_worth_building(g) && !g->n_temporaries ? columns : strip_bytes / t->size;
    for (int i = 0; i < g->n_scalars; i++) places[i] = (char *)scalars + i * t->size;
    for (int i = 0; i < g->n_temporaries; i++) accesses[t->n_accesses + i] = temporaries + i * strip_bytes;
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t c = 0; c < columns; c += strip) {
            for (int k = 0; k < t->n_accesses; k++)
                accesses[k] = data[k] + r * row_bytes[k] + (t->accesses[k].mode == RUSH_REPEATED ? 0 : c * t->size);
            run_strip(g, places, rush_smaller(strip, columns - c));
        }
    }
}
