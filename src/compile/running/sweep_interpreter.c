// The first tier of a sweep: strips of its lanes pass through the eager loops, one instruction after another. Where the
// lanes are few, a strip is several rounds of the loop around them.
//
// Its scratch is the address of each value, a strip for spreading out a single value, and then the slots.
#include "compile/nests/nest.h"
#include "kernels/pointwise/sweeps.h"
#include "tensor/launch.h"

enum { LONGEST_STRIP = 2048, SHORTEST_STRIP = 512, STRIPS_IN_CACHE = 24 << 10, WIDEST_VECTOR = 64 };  // in bytes
enum { FEW_LANES = 128 };

// ---- Slots

static int64_t table_bytes(const rush_nest_step *sweep) { return rush_round_up(sweep->n_instructions * 8, 64); }

static bool needs_strip(const rush_nest_step *sweep, const rush_sweep_instruction *i) {
    if (i->is_single || i->store || i->code == RUSH_STORE || i->code == RUSH_FOLD) return false;
    return i->code != RUSH_LOAD || i->box.limits || sweep->joins_rounds || rush_accesses_halves(sweep, i);
}

// Numbers the strips in the slots, and returns how many there are.
static int share_strips(rush_nest_step *sweep, const int *last_use, int *spare) {
    int count = 0, n_spare = 0;
    for (int v = 0; v < sweep->n_instructions; v++) {
        rush_sweep_instruction *i = &sweep->instructions[v];
        if (needs_strip(sweep, i)) i->slot = n_spare ? spare[--n_spare] : count++;
        for (int k = 0; k < i->count; k++) {
            const rush_sweep_instruction *input = &sweep->instructions[i->in[k]];
            bool is_new = true;
            for (int j = 0; j < k; j++) is_new &= i->in[j] != i->in[k];
            if (is_new && last_use[i->in[k]] == v && needs_strip(sweep, input)) spare[n_spare++] = (int)input->slot;
        }
    }
    return count;
}

static void link_instruction(rush_nest_step *sweep, int v, rush_dtype compute) {
    rush_sweep_instruction *i = &sweep->instructions[v];
    const rush_op *op = i->code == RUSH_FOLD ? rush_combining_op(i->reducer) : i->op;
    if (op) i->loop = op->loops[rush_isa_row][rush_element_column(compute)];
    const int around = rush_lane_loop(&sweep->loops) - 1;
    i->is_single = !i->varies && !(sweep->joins_rounds && (i->address.strides[around] || i->box.limits >> around & 1));
    for (int k = 0; k < i->count; k++) {
        rush_sweep_instruction *input = &sweep->instructions[i->in[k]];
        i->single |= (unsigned)input->is_single << k;
        i->is_single &= input->is_single;
        const bool lends_memory = i->code == RUSH_STORE && !sweep->joins_rounds && !rush_accesses_halves(sweep, i);
        if (lends_memory && input->varies && input->code != RUSH_LOAD && !input->store) input->store = v;
    }
}

int64_t rush_prepare_sweep(const rush_nest *nest, rush_nest_step *sweep, rush_heap *scratch) {
    int *last_use = RUSH_TAKE(scratch, 2 * sweep->n_instructions, int);
    if (!last_use) return 0;
    const int lane = rush_lane_loop(&sweep->loops);
    sweep->joins_rounds = lane > 0 && rush_loop_size(&sweep->loops, lane, nest->tile_rows) < FEW_LANES;
    for (int v = 0; v < sweep->n_instructions; v++) {
        link_instruction(sweep, v, nest->compute);
        for (int k = 0; k < sweep->instructions[v].count; k++) last_use[sweep->instructions[v].in[k]] = v;
    }
    const int strips = share_strips(sweep, last_use, last_use + sweep->n_instructions);
    const int64_t size = rush_dtypes[nest->compute].size;
    const int64_t shortest = sweep->joins_rounds ? rush_larger(FEW_LANES * size, SHORTEST_STRIP) : SHORTEST_STRIP;
    int64_t strip_bytes = LONGEST_STRIP;
    while (strip_bytes > shortest && strips * strip_bytes > STRIPS_IN_CACHE) strip_bytes /= 2;
    sweep->strip = strip_bytes / size;
    const int64_t first_strip = table_bytes(sweep) + strip_bytes;
    int64_t end = first_strip + strips * strip_bytes;
    for (rush_sweep_instruction *i = sweep->instructions; i < sweep->instructions + sweep->n_instructions; i++) {
        const int64_t bytes = rush_folds_lanes(sweep, i) ? RUSH_MOST_TOTALS * WIDEST_VECTOR
                              : i->is_single             ? WIDEST_VECTOR
                                                         : 0;
        i->slot = bytes ? end : first_strip + i->slot * strip_bytes;
        end += bytes;
    }
    return end;
}

// ---- Running

typedef struct {
    const rush_nest_step *sweep;
    rush_dtype compute;
    int lane;
    int64_t size, first_row, rows;
    char *const *pointers;
    char *scratch, **values;
    int64_t sizes[RUSH_AXES], at[RUSH_AXES];
    int64_t rounds, n;  // in this strip: of the loop around the lanes, and the lanes in each
} strip;

static char *address_of(const strip *s, const rush_strided *a, int64_t round, int64_t lane) {
    int64_t offset = a->offset + lane * a->strides[s->lane] + (round ? round * a->strides[s->lane - 1] : 0);
    for (int l = 0; l <= s->lane; l++) offset += s->at[l] * a->strides[l];
    return s->pointers[a->pointer] + offset * rush_dtypes[rush_dtype_at(s->sweep, a)].size;
}

static rush_patch patch_at(const strip *s, const rush_strided *a) {
    return (rush_patch){.data = address_of(s, a, 0, 0),
                        .dtype = rush_dtype_at(s->sweep, a),
                        .rows = s->rounds,
                        .columns = s->n,
                        .row_stride = s->rounds > 1 ? a->strides[s->lane - 1] : 0,
                        .column_stride = a->strides[s->lane]};
}

static int64_t round_bytes(const strip *s, const rush_strided *a) {
    return s->rounds > 1 ? a->strides[s->lane - 1] * s->size : 0;
}

static bool is_packed(const strip *s, const rush_strided *a) {
    return a->strides[s->lane] == 1 && (s->rounds == 1 || a->strides[s->lane - 1] == s->n);
}

// A rectangle of a strip's rounds and lanes. An empty one has no rounds.
typedef struct {
    int64_t first_round, end_round, begin, end;
    bool is_whole;
} strip_part;

// What is in the instruction's box.
static strip_part clip_strip(const strip *s, const rush_sweep_instruction *i) {
    const strip_part all = {.end_round = i->is_single ? 1 : s->rounds, .end = i->is_single ? 1 : s->n};
    strip_part part = all;
    for (int l = 0; i->box.limits >> l; l++) {
        int64_t low, high;
        if (!(i->box.limits >> l & 1)) continue;
        rush_clip_loop(&s->sweep->loops, &i->box, l, s->first_row, s->rows, &low, &high);
        low = rush_larger(low - s->at[l], 0);
        high = rush_smaller(high - s->at[l], l == s->lane ? all.end : l == s->lane - 1 ? all.end_round : 1);
        if (low >= high) return (strip_part){0};
        if (l == s->lane) {
            part.begin = low;
            part.end = high;
        } else if (l == s->lane - 1) {
            part.first_round = low;
            part.end_round = high;
        }
    }
    part.is_whole = part.end_round - part.first_round == all.end_round && part.end - part.begin == all.end;
    return part;
}

static void copy_lanes(const strip *s, char *to, const char *from, bool is_single, int64_t begin, int64_t end) {
    if (begin >= end || to == from) return;
    if (is_single) rush_kernels(s->compute)->fill(to + begin * s->size, from, end - begin);
    else memcpy(to + begin * s->size, from + begin * s->size, (size_t)((end - begin) * s->size));
}

static char *load_part(const strip *s, const rush_strided *a, strip_part part, char *slot, int64_t n) {
    memset(slot, 0, (size_t)(n * s->size));
    for (int64_t r = part.first_round; r < part.end_round; r++)
        copy_lanes(s, slot + (r * s->n + part.begin) * s->size, address_of(s, a, r, part.begin), !a->strides[s->lane],
                   0, part.end - part.begin);
    return slot;
}

static char *load(const strip *s, const rush_sweep_instruction *i, char *slot, int64_t n) {
    if (i->box.limits) {
        const strip_part part = clip_strip(s, i);
        if (!part.is_whole) return load_part(s, &i->address, part, slot, n);
    }
    if (i->is_single || (is_packed(s, &i->address) && !rush_accesses_halves(s->sweep, i)))
        return address_of(s, &i->address, 0, 0);
    const rush_patch patch = patch_at(s, &i->address);
    rush_kernels(s->compute)->gather(slot, &patch);
    return slot;
}

static void choose(const strip *s, const rush_sweep_instruction *i, char *out, int64_t n) {
    const strip_part part = clip_strip(s, i);
    int64_t done = 0;
    for (int64_t r = part.first_round; r < part.end_round && done < n; r++) {
        const int64_t begin = r * s->n + part.begin, end = part.is_whole ? n : r * s->n + part.end;
        copy_lanes(s, out, s->values[i->in[1]], i->single & 2, done, begin);
        copy_lanes(s, out, s->values[i->in[0]], i->single & 1, begin, end);
        done = end;
    }
    copy_lanes(s, out, s->values[i->in[1]], i->single & 2, done, n);
}

static rush_task *build_of(const strip *s, const rush_kernel *kernel) {
    return kernel->builds[rush_isa_row][rush_element_column(s->compute)];
}

static void store_or_fold(const strip *s, const rush_sweep_instruction *i) {
    const bool is_one_run = is_packed(s, &i->address);
    const int64_t n = is_one_run ? s->rounds * s->n : s->n;
    char *to = address_of(s, &i->address, 0, 0);
    const char *x = s->values[i->in[0]];
    for (int64_t r = 0; r < (is_one_run ? 1 : s->rounds); r++) {
        char *own = to + r * round_bytes(s, &i->address);
        const char *from = i->single ? x : x + r * n * s->size;
        if (i->code == RUSH_STORE) copy_lanes(s, own, from, i->single, 0, n);
        else i->loop(n, own, (const void *[]){own, from}, i->single << 1);
    }
}

// An instruction's input, with at least n elements.
static const char *spread_input(const strip *s, const rush_sweep_instruction *i, int64_t n) {
    if (!i->single) return s->values[i->in[0]];
    char *spread = s->scratch + table_bytes(s->sweep);
    copy_lanes(s, spread, s->values[i->in[0]], true, 0, n);
    return spread;
}

static void store_halves(const strip *s, const rush_sweep_instruction *i) {
    const rush_patch patch = patch_at(s, &i->address);
    rush_kernels(s->compute)->scatter(&patch, spread_input(s, i, s->rounds * s->n));
}

static void fold_lanes(const strip *s, const rush_sweep_instruction *i, char *totals) {
    char *cell = address_of(s, &i->address, 0, 0);
    const char *x = spread_input(s, i, s->n);
    for (int64_t r = 0; r < s->rounds; r++) {
        bool starts = true, ends = true;
        for (int l = s->sweep->totals_loop; l <= s->lane; l++) {
            const int64_t at = s->at[l] + (l == s->lane - 1 ? r : 0);
            const int64_t end = at + (l == s->lane ? s->n : 1);
            starts &= at % RUSH_LANES_A_FOLD == 0;
            ends &= end == s->sizes[l] || end % RUSH_LANES_A_FOLD == 0;
        }
        const rush_fold_lanes_args a = {.how = i->reducer,
                                        .starts = starts,
                                        .has_many_totals = s->sweep->has_many_totals,
                                        .x = i->single ? x : x + r * s->n * s->size,
                                        .totals = totals,
                                        .cell = ends ? cell + r * round_bytes(s, &i->address) : NULL};
        build_of(s, &rush_kernel_fold_lanes)(&a, 0, s->n, NULL);
    }
}

static void run_strip(const strip *s) {
    const rush_sweep_instruction *all = s->sweep->instructions;
    for (int v = 0; v < s->sweep->n_instructions; v++) {
        const rush_sweep_instruction *i = &all[v];
        const int64_t n = i->is_single ? 1 : s->rounds * s->n;
        const void *in[RUSH_MAX_OPERANDS];
        for (int k = 0; k < i->count; k++) in[k] = s->values[i->in[k]];
        char *out = i->store ? address_of(s, &all[i->store].address, 0, 0) : s->scratch + i->slot;
        if (i->code == RUSH_APPLY) {
            i->loop(n, out, in, i->single);
        } else if (i->code == RUSH_LOAD) {
            out = load(s, i, out, n);
        } else if (i->code == RUSH_CHOOSE) {
            choose(s, i, out, n);
        } else if (i->code == RUSH_ROUND) {
            const rush_round_to_half_args a = {
                .is_bfloat16 = i->dtype == RUSH_BFLOAT16, .x = s->values[i->in[0]], .y = out};
            build_of(s, &rush_kernel_round_to_half)(&a, 0, n, NULL);
        } else if (rush_folds_lanes(s->sweep, i)) {
            fold_lanes(s, i, out);
        } else if (rush_accesses_halves(s->sweep, i)) {
            store_halves(s, i);
        } else {
            store_or_fold(s, i);
        }
        s->values[v] = out;
    }
}

void rush_interpret_sweep(const rush_nest_step *sweep, rush_dtype compute, char *const *pointers, int64_t first_row,
                          int64_t rows, char *scratch) {
    const int lane = rush_lane_loop(&sweep->loops);
    strip s = {.sweep = sweep,
               .compute = compute,
               .lane = lane,
               .size = rush_dtypes[compute].size,
               .first_row = first_row,
               .rows = rows,
               .pointers = pointers,
               .scratch = scratch,
               .values = (char **)scratch,
               .rounds = 1};
    for (int l = 0; l <= lane; l++) s.sizes[l] = rush_loop_size(&sweep->loops, l, rows);
    for (int moving = lane; moving >= 0;) {
        s.n = rush_smaller(sweep->strip, s.sizes[lane] - s.at[lane]);
        if (sweep->joins_rounds) s.rounds = rush_smaller(sweep->strip / s.n, s.sizes[lane - 1] - s.at[lane - 1]);
        run_strip(&s);
        for (moving = lane; moving >= 0; moving--) {
            s.at[moving] += moving == lane ? s.n : moving == lane - 1 ? s.rounds : 1;
            if (s.at[moving] < s.sizes[moving]) break;
            s.at[moving] = 0;
        }
    }
}
