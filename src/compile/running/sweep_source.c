// Printing a sweep as C.
//
// The lanes' loop has a plain body for each long stretch in which no box begins or ends, and a careful one for the
// vectors that straddle an edge or are left over. Past a few stretches, the rest share a plain body that tests the
// boxes. A plain body may take a few vectors side by side, since the processor looks too short a way ahead to overlap
// two long chains of latency that come one after the other.
#include <stdio.h>

#include "compile/nests/nest.h"
#include "compile/running/jit.h"
#include "tensor/launch.h"
#include "kernels/pointwise/sweeps.h"

enum { SHORTEST_STRETCH = 24, MOST_STRETCHES = 3 };  // in lanes

typedef struct {
    int64_t low, high;
} stretch;

typedef struct {
    rush_buffer *text;
    const rush_nest *nest;
    const rush_nest_step *sweep;
    int lane;
    const char *origin;      // what makes the lanes' index one that boxes use
    const stretch *stretch;  // NULL in the careful body
    bool guards_lanes;       // in the shared body, which treats the lanes' limits as it does those of other loops
    bool has_blocks;         // of lanes, each folded by itself
    int abreast, nth;        // the vectors in this body, and the one at hand
} printer;

#define PRINT(p, ...) rush_buffer_printf((p)->text, __VA_ARGS__)

static const char *const combiners[] = {
    [RUSH_SUM] = "v_add", [RUSH_PRODUCT] = "v_mul", [RUSH_MAXIMUM] = "v_maximum", [RUSH_MINIMUM] = "v_minimum"};
static const char *const identities[] = {
    [RUSH_SUM] = "0", [RUSH_PRODUCT] = "1", [RUSH_MAXIMUM] = "-INFINITY", [RUSH_MINIMUM] = "INFINITY"};

// ---- Instructions

static bool limits_lanes(const printer *p, const rush_sweep_instruction *i) {
    return !p->guards_lanes && i->box.limits >> p->lane & 1;
}
static bool limits_others(const printer *p, const rush_sweep_instruction *i) {
    return i->box.limits & ~((unsigned)!p->guards_lanes << p->lane);
}

static bool excludes_stretch(const printer *p, const rush_sweep_instruction *i) {
    return p->stretch && limits_lanes(p, i) &&
           (p->stretch->low < i->box.low[p->lane] || p->stretch->high > i->box.high[p->lane]);
}

static rush_short_text name_of(const printer *p, int v) {
    rush_short_text name;
    snprintf(name.text, sizeof name.text, "%c%d", v < p->sweep->n_uniform ? 's' : 'a' + p->nth, v);
    return name;
}
#define VALUE(p, v) name_of(p, v).text

static void print_index(const printer *p, const rush_strided *a) {
    PRINT(p, "%" PRId64, a->offset);
    for (int l = 0; l <= p->lane; l++) {
        if (a->strides[l]) PRINT(p, " + i%d * %" PRId64, l, a->strides[l]);
    }
    if (p->nth) PRINT(p, " + %d * LANES", p->nth);
}

static void print_element(const printer *p, const rush_strided *a) {
    PRINT(p, "p%d[", a->pointer);
    print_index(p, a);
    PRINT(p, "]");
}

// The first argument of a function for either half type, or NULL.
static const char *half_type_at(const printer *p, const rush_strided *a) {
    const rush_dtype dtype = rush_dtype_at(p->sweep, a);
    return dtype == RUSH_FLOAT16 ? "RUSH_FLOAT16" : dtype == RUSH_BFLOAT16 ? "RUSH_BFLOAT16" : NULL;
}

static void print_guard(const printer *p, const rush_sweep_instruction *i, int v) {
    if (!limits_others(p, i)) return;
    PRINT(p, "        const bool inside%d = true", v);
    for (int l = 0; l < p->lane + p->guards_lanes; l++) {
        if (i->box.limits >> l & 1)
            PRINT(p, " && (uint64_t)(%si%d - %" PRId64 ") < %" PRId64, l == p->sweep->loops.rows ? "first_row + " : "",
                  l, i->box.low[l], i->box.high[l] - i->box.low[l]);
    }
    PRINT(p, ";\n");
}

static void print_vector(const printer *p, const rush_strided *a) {
    if (half_type_at(p, a)) PRINT(p, "v_load_half(%s, &", half_type_at(p, a));
    else PRINT(p, "v_load_some(&");
    print_element(p, a);
    PRINT(p, ", left)");
}

static void print_lane_bound(const printer *p, int64_t bound) {
    PRINT(p, "%" PRId64 " - %si%d", bound, p->origin, p->lane);
}

static void print_load(const printer *p, const rush_sweep_instruction *i, int v) {
    if (limits_others(p, i)) PRINT(p, "!inside%d ? v_const(0) : ", v);
    if (excludes_stretch(p, i)) {
        PRINT(p, "v_const(0)");
    } else if (!i->varies) {
        PRINT(p, "v_const(");
        print_element(p, &i->address);
        PRINT(p, ")");
    } else if (p->stretch || !limits_lanes(p, i)) {
        print_vector(p, &i->address);
    } else {
        PRINT(p, "v_load_between(p%d, ", i->address.pointer);
        print_index(p, &i->address);
        PRINT(p, ", ");
        print_lane_bound(p, i->box.low[p->lane]);
        PRINT(p, ", left < ");
        print_lane_bound(p, i->box.high[p->lane]);
        PRINT(p, " ? left : ");
        print_lane_bound(p, i->box.high[p->lane]);
        PRINT(p, ")");
    }
}

static void print_choice(const printer *p, const rush_sweep_instruction *i, int v) {
    if (limits_others(p, i)) PRINT(p, "!inside%d ? %s : ", v, VALUE(p, i->in[1]));
    if (p->stretch || !limits_lanes(p, i)) {
        PRINT(p, "%s", VALUE(p, i->in[excludes_stretch(p, i)]));
        return;
    }
    PRINT(p, "v_select(v_lanes_between(");
    print_lane_bound(p, i->box.low[p->lane]);
    PRINT(p, ", ");
    print_lane_bound(p, i->box.high[p->lane]);
    PRINT(p, "), %s, %s)", VALUE(p, i->in[0]), VALUE(p, i->in[1]));
}

static void print_rounding(const printer *p, const rush_sweep_instruction *i) {
    if (i->rounding != RUSH_ROUNDS_NOTHING)
        PRINT(p, "v_round_%s%s", i->rounding == RUSH_ROUNDS_NUMBERS ? "tame_" : "", rush_dtypes[i->dtype].name);
    PRINT(p, "(%s)", VALUE(p, i->in[0]));
}

static void print_write(const printer *p, const rush_sweep_instruction *i, int v) {
    if (rush_folds_lanes(p->sweep, i)) {
        const int nth = p->sweep->has_many_totals ? p->nth : 0;
        PRINT(p, "total%d_%d = %s(total%d_%d, ", v, nth, combiners[i->reducer], v, nth);
        if (p->stretch) PRINT(p, "%s)", VALUE(p, i->in[0]));
        else PRINT(p, "v_select(v_first_lanes(left), %s, v_const(%s)))", VALUE(p, i->in[0]), identities[i->reducer]);
        return;
    }
    if (half_type_at(p, &i->address)) PRINT(p, "v_store_rounded(%s, &", half_type_at(p, &i->address));
    else PRINT(p, "v_store_some(&");
    print_element(p, &i->address);
    if (i->code == RUSH_FOLD) {
        PRINT(p, ", %s(", combiners[i->reducer]);
        print_vector(p, &i->address);
    }
    PRINT(p, ", %s%s, left)", VALUE(p, i->in[0]), i->code == RUSH_FOLD ? ")" : "");
}

static void print_instruction(const printer *p, int v) {
    const rush_sweep_instruction *i = &p->sweep->instructions[v];
    if (i->code != RUSH_STORE && i->code != RUSH_FOLD) PRINT(p, "const val %s = ", VALUE(p, v));
    switch (i->code) {
        case RUSH_LOAD: print_load(p, i, v); break;
        case RUSH_CHOOSE: print_choice(p, i, v); break;
        case RUSH_ROUND: print_rounding(p, i); break;
        case RUSH_APPLY:
            for (int k = 0; k < i->count; k++)
                PRINT(p, "%s%s%s", k ? "" : i->op->formula, k ? ", " : "(", VALUE(p, i->in[k]));
            PRINT(p, ")");
            break;
        default: print_write(p, i, v); break;
    }
    PRINT(p, ";\n");
}

static bool is_first_load_of_pointer(const rush_nest_step *sweep, int v) {
    for (const rush_sweep_instruction *i = sweep->instructions; i < sweep->instructions + v; i++) {
        if (i->code == RUSH_LOAD && i->address.pointer == sweep->instructions[v].address.pointer) return false;
    }
    return true;
}

static void print_prefetch(const printer *p, const rush_strided *a) {
    PRINT(p, "            __builtin_prefetch(&");
    print_element(p, a);
}

// Lanes that run down the rows read a short run for each tile, which defeats the processor's own prefetching.
static void prefetch_next_tile(const printer *p, const rush_strided *a) {
    for (int nth = 0; nth < p->abreast; nth += 2) {
        print_prefetch(p, a);
        PRINT(p, " + rows * %" PRId64 " + %d * LANES, 0, 2);\n", p->sweep->loops.per_row, nth);
    }
}

static void prefetch_ahead(const printer *p, const rush_strided *a) {
    for (int nth = 0; nth < p->abreast; nth++) {
        print_prefetch(p, a);
        PRINT(p, " + %d + %d * LANES);\n", RUSH_PREFETCH_BYTES / rush_dtypes[rush_dtype_at(p->sweep, a)].size, nth);
    }
}

static void print_prefetches(const printer *p) {
    for (int v = p->sweep->n_uniform; v < p->sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &p->sweep->instructions[v];
        if (i->code != RUSH_LOAD || i->box.limits) continue;
        const rush_pointer *from = &p->sweep->pointers[i->address.pointer];
        if (from->space != RUSH_IN_PLAN) continue;
        if (p->lane == p->sweep->loops.rows) prefetch_next_tile(p, &i->address);
        else if (from->per_row * p->nest->rows >= RUSH_STREAMED_BYTES && is_first_load_of_pointer(p->sweep, v))
            prefetch_ahead(p, &i->address);
    }
}

static void print_body(printer *p, const stretch *s, int abreast) {
    p->stretch = s;
    for (int v = p->sweep->n_uniform; v < p->sweep->n_instructions; v++) {
        for (p->nth = 0; p->nth < abreast; p->nth++) {
            PRINT(p, "            ");
            print_instruction(p, v);
        }
    }
    p->nth = 0;
}

// ---- The lanes' loop

static int64_t next_edge(const printer *p, int64_t after) {
    int64_t edge = p->sweep->loops.sizes[p->lane];
    for (int v = 0; v < p->sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &p->sweep->instructions[v];
        if (!limits_lanes(p, i)) continue;
        if (i->box.low[p->lane] > after) edge = rush_smaller(edge, i->box.low[p->lane]);
        if (i->box.high[p->lane] > after) edge = rush_smaller(edge, i->box.high[p->lane]);
    }
    return edge;
}

// Gives the longest few, and returns how many there are in all.
static int find_stretches(const printer *p, stretch *stretches) {
    const int64_t length = p->sweep->loops.sizes[p->lane];
    int count = 0;
    for (stretch s = {0}; s.high < length; s.low = s.high) {
        s.high = next_edge(p, s.low);
        if (s.high - s.low < rush_smaller(SHORTEST_STRETCH, length)) continue;
        if (count++ < MOST_STRETCHES) {
            stretches[count - 1] = s;
            continue;
        }
        stretch *shortest = stretches;
        for (stretch *other = stretches; other < stretches + MOST_STRETCHES; other++) {
            if (other->high - other->low < shortest->high - shortest->low) shortest = other;
        }
        if (s.high - s.low > shortest->high - shortest->low) *shortest = s;
    }
    return count;
}

static bool has_whole_vectors(const rush_nest *nest, const rush_loops *loops, int64_t lanes) {
    const int lane = rush_lane_loop(loops);
    const int64_t all = lane == loops->rows ? (nest->rows | nest->chunk_rows | nest->tile_rows) : 1;
    return (all & -all) * (lane == loops->rows ? loops->per_row : loops->sizes[lane]) % lanes == 0;
}

// In cycles, roughly.
static int longest_chain(const rush_nest_step *sweep) {
    enum { LATENCY = 3 };
    int *ends = rush_alloc(sweep->n_instructions * sizeof *ends), longest = 0;
    for (int v = 0; ends && v < sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &sweep->instructions[v];
        ends[v] = 0;
        for (int k = 0; k < i->count; k++) ends[v] = (int)rush_larger(ends[v], ends[i->in[k]]);
        if (i->varies)
            ends[v] += LATENCY * (i->code == RUSH_APPLY ? rush_formula_cost(i->op) : i->code == RUSH_ROUND ? 2 : 0);
        longest = (int)rush_larger(longest, ends[v]);
    }
    if (ends) rush_free(ends, sweep->n_instructions * sizeof *ends);
    return longest;
}

static int choose_abreast(const rush_nest *nest, const rush_nest_step *sweep) {
    enum { LONG_CHAIN = 64, LONGEST_BODY = 400 };
    if (sweep->has_many_totals) return RUSH_MOST_TOTALS;
    const int64_t vectors =
        rush_loop_size(&sweep->loops, rush_lane_loop(&sweep->loops), nest->tile_rows) / rush_lanes(nest->compute);
    const int chain = longest_chain(sweep), length = sweep->n_instructions - sweep->n_uniform;
    int abreast = chain >= LONG_CHAIN ? 4 : chain >= LONG_CHAIN / 2 ? 2 : 1;
    while (abreast > 1 && (abreast * length > LONGEST_BODY || vectors < 4 * abreast)) abreast /= 2;
    return abreast;
}

// Ends a loop whose head has been printed up to its condition.
static void print_plain_body(printer *p, const stretch *s) {
    PRINT(p, "i%d + %d * LANES <= end; i%d += %d * LANES) {\n", p->lane, p->abreast, p->lane, p->abreast);
    print_prefetches(p);
    print_body(p, s, p->abreast);
    PRINT(p, "        }\n");
}

static void print_plain_loop(printer *p, const stretch *s, bool is_all) {
    const int lane = p->lane;
    if (is_all) {
        PRINT(p, "        for (const int64_t left = LANES, end = n; ");
    } else {
        PRINT(p, "        if (%si%d >= %" PRId64 ")\n", *p->origin ? "first_row + " : "", lane, s->low);
        PRINT(p, "        for (const int64_t left = LANES, end = %" PRId64 " - %s0 < n ? %" PRId64 " - %s0 : n; ",
              s->high, p->origin, s->high, p->origin);
    }
    print_plain_body(p, s);
}

static void print_shared_loop(printer *p) {
    const stretch all = {.high = p->sweep->loops.sizes[p->lane]};
    PRINT(p, "        if (i%d < n) {\n        static const int64_t edges[] = {", p->lane);
    for (int64_t edge = 0; edge < all.high;) PRINT(p, "%" PRId64 ", ", edge = next_edge(p, edge));
    PRINT(p, "};\n        const int64_t *edge = edges;\n        while (*edge - %s0 <= i%d) edge++;\n", p->origin,
          p->lane);
    p->guards_lanes = true;
    for (int v = p->sweep->n_uniform; v < p->sweep->n_instructions; v++) print_guard(p, &p->sweep->instructions[v], v);
    PRINT(p, "        for (const int64_t left = LANES, end = *edge - %s0 < n ? *edge - %s0 : n; ", p->origin,
          p->origin);
    print_plain_body(p, &all);
    p->guards_lanes = false;
    PRINT(p, "        }\n");
}

static void print_lanes(printer *p) {
    const rush_nest *nest = p->nest;
    const int lane = p->lane;
    stretch stretches[MOST_STRETCHES];
    const int count = find_stretches(p, stretches);
    const bool has_edges = next_edge(p, 0) < p->sweep->loops.sizes[lane];
    PRINT(p, "        int64_t i%d = %s;\n", lane, p->has_blocks ? "start" : "0");
    if (has_edges) PRINT(p, "        for (; i%d < n; i%d += LANES) {\n", lane, lane);
    for (int k = 0; k < count && k < MOST_STRETCHES; k++) print_plain_loop(p, &stretches[k], !has_edges);
    if (count > MOST_STRETCHES) print_shared_loop(p);
    if (has_edges || !has_whole_vectors(nest, &p->sweep->loops, p->abreast * rush_lanes(nest->compute))) {
        if (has_edges || p->abreast == 1) PRINT(p, "        if (i%d < n) {\n", lane);
        else PRINT(p, "        for (; i%d < n; i%d += LANES) {\n", lane, lane);
        PRINT(p, "            const int64_t left = n - i%d < LANES ? n - i%d : LANES;\n", lane, lane);
        print_body(p, NULL, 1);
        PRINT(p, "        }\n");
    }
    if (has_edges) PRINT(p, "        }\n");
}

// ---- The sweep

static void print_size(const printer *p, int l) {
    const rush_loops *loops = &p->sweep->loops;
    if (l == loops->rows) PRINT(p, "rows * %" PRId64, loops->per_row);
    else PRINT(p, "%" PRId64, loops->sizes[l]);
}

static void print_totals(const printer *p) {
    for (int v = 0; v < p->sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &p->sweep->instructions[v];
        for (int nth = 0; rush_folds_lanes(p->sweep, i) && nth < (p->sweep->has_many_totals ? RUSH_MOST_TOTALS : 1);
             nth++)
            PRINT(p, "    val total%d_%d = v_const(%s);\n", v, nth, identities[i->reducer]);
    }
}

static void print_cell(const printer *p, const rush_sweep_instruction *i, int v) {
    const char *f = combiners[i->reducer];
    if (p->sweep->has_many_totals)
        PRINT(p, "    total%d_0 = %s(%s(total%d_0, total%d_1), %s(total%d_2, total%d_3));\n", v, f, f, v, v, f, v, v);
    PRINT(p, "    ");
    print_element(p, &i->address);
    PRINT(p, " = %s(v_const(", f);
    print_element(p, &i->address);
    PRINT(p, "), v_fold(%s, total%d_0))[0];\n", f, v);
}

static void print_loops(const printer *p, int begin, int end) {
    PRINT(p, "   ");
    for (int l = begin; l < end; l++) {
        PRINT(p, " for (int64_t i%d = 0; i%d < ", l, l);
        print_size(p, l);
        PRINT(p, "; i%d++)", l);
    }
    PRINT(p, " {\n");
}

void rush_print_sweep(rush_buffer *text, const rush_nest *nest, const rush_nest_step *sweep) {
    const int lane = rush_lane_loop(&sweep->loops);
    printer all = {.text = text,
                   .nest = nest,
                   .sweep = sweep,
                   .lane = lane,
                   .origin = lane == sweep->loops.rows ? "first_row - " : ""};
    printer *p = &all;
    p->abreast = choose_abreast(nest, sweep);
    p->has_blocks = rush_loop_size(&sweep->loops, lane, nest->tile_rows) > RUSH_LANES_A_FOLD;
    PRINT(p, "(char *const *pointers, int64_t first_row, int64_t rows) {\n");
    for (int k = 0; k < sweep->n_pointers; k++) {
        const char *type = rush_is_half(sweep->pointers[k].dtype) ? "uint16_t" : "elem";
        PRINT(p, "    %s *const p%d = (%s *)pointers[%d];\n", type, k, type, k);
    }
    PRINT(p, "    const int64_t %s = ", p->has_blocks ? "all" : "n");
    print_size(p, lane);
    PRINT(p, ";\n");
    print_loops(p, 0, sweep->totals_loop);
    if (p->has_blocks) {
        PRINT(p, "    for (int64_t start = 0, n; start < all; start = n) {\n");
        PRINT(p, "    n = all - start < %d ? all : start + %d;\n", RUSH_LANES_A_FOLD, RUSH_LANES_A_FOLD);
    }
    print_totals(p);
    print_loops(p, sweep->totals_loop, lane);
    for (int v = 0; v < sweep->n_instructions; v++) print_guard(p, &sweep->instructions[v], v);
    for (int v = 0; v < sweep->n_uniform; v++) {
        PRINT(p, "        ");
        print_instruction(p, v);
    }
    print_lanes(p);
    PRINT(p, "    }\n");
    for (int v = 0; v < sweep->n_instructions; v++) {
        if (rush_folds_lanes(sweep, &sweep->instructions[v])) print_cell(p, &sweep->instructions[v], v);
    }
    PRINT(p, "%s    }\n}\n", p->has_blocks ? "    }\n" : "");
}
