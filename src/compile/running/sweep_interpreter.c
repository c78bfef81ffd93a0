// The first tier of a sweep: strips of its lanes pass through the eager loops, one instruction after another.
//
// Its scratch is the address of each value, a strip for spreading out a value that doesn't vary, and then the slots.
#include "compile/nests/nest.h"
#include "kernels/pointwise/sweeps.h"
#include "tensor/launch.h"

enum { LONGEST_STRIP = 2048, SHORTEST_STRIP = 256, STRIPS_IN_CACHE = 24 << 10, WIDEST_VECTOR = 64 };  // in bytes

// ---- Slots

static int64_t table_bytes(const rush_nest_step *sweep) { return rush_round_up(sweep->n_instructions * 8, 64); }

static bool needs_strip(const rush_nest_step *sweep, const rush_sweep_instruction *i) {
    return i->varies && i->code != RUSH_STORE && i->code != RUSH_FOLD && !i->store &&
           (i->code != RUSH_LOAD || i->box.limits);
}

// Numbers the strips in the slots, and returns how many there are.
static int share_strips(rush_nest_step *sweep, const int *last_use, int *spare) {
    int count = 0, n_spare = 0;
    for (int v = sweep->n_uniform; v < sweep->n_instructions; v++) {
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

int64_t rush_prepare_sweep(rush_nest_step *sweep, rush_dtype compute, rush_heap *scratch) {
    int *last_use = RUSH_TAKE(scratch, 2 * sweep->n_instructions, int);
    if (!last_use) return 0;
    for (int v = 0; v < sweep->n_instructions; v++) {
        rush_sweep_instruction *i = &sweep->instructions[v];
        const rush_op *op = i->code == RUSH_FOLD ? rush_combining_op(i->reducer) : i->op;
        if (op) i->loop = op->loops[rush_isa_row][rush_element_column(compute)];
        for (int k = 0; k < i->count; k++) {
            rush_sweep_instruction *input = &sweep->instructions[i->in[k]];
            last_use[i->in[k]] = v;
            i->single |= (unsigned)!input->varies << k;
            if (i->code == RUSH_STORE && input->varies && input->code != RUSH_LOAD && !input->store) input->store = v;
        }
    }
    const int strips = share_strips(sweep, last_use, last_use + sweep->n_instructions);
    int64_t strip_bytes = LONGEST_STRIP;
    while (strip_bytes > SHORTEST_STRIP && strips * strip_bytes > STRIPS_IN_CACHE) strip_bytes /= 2;
    sweep->strip = strip_bytes / rush_dtypes[compute].size;
    const int64_t first_strip = table_bytes(sweep) + strip_bytes;
    int64_t end = first_strip + strips * strip_bytes;
    for (rush_sweep_instruction *i = sweep->instructions; i < sweep->instructions + sweep->n_instructions; i++) {
        const bool is_small = !i->varies || rush_folds_lanes(sweep, i);
        i->slot = is_small ? end : first_strip + i->slot * strip_bytes;
        end += is_small ? WIDEST_VECTOR : 0;
    }
    return end;
}

// ---- Running

typedef struct {
    const rush_nest_step *sweep;
    rush_dtype compute;
    int64_t size, first_row, rows;
    char *const *pointers;
    char *scratch, **values;
    int64_t at[RUSH_AXES];
    int64_t n;  // lanes in this strip
    bool is_last;
} strip;

static char *address_of(const strip *s, const rush_strided *a, int64_t lane) {
    const int last = rush_lane_loop(&s->sweep->loops);
    int64_t offset = a->offset + lane * a->strides[last];
    for (int l = 0; l <= last; l++) offset += s->at[l] * a->strides[l];
    return s->pointers[a->pointer] + offset * s->size;
}

// The lanes of the strip that are in a box.
static void clip_strip(const strip *s, const rush_box *box, int64_t *begin, int64_t *end) {
    const rush_loops *loops = &s->sweep->loops;
    *begin = 0;
    *end = s->n;
    for (int l = 0; box->limits >> l; l++) {
        int64_t low, high;
        if (!(box->limits >> l & 1)) continue;
        rush_clip_loop(loops, box, l, s->first_row, s->rows, &low, &high);
        if (l == rush_lane_loop(loops)) {
            *begin = rush_smaller(rush_larger(low - s->at[l], 0), *end);
            *end = rush_larger(rush_smaller(high - s->at[l], *end), *begin);
        } else if (s->at[l] < low || s->at[l] >= high) {
            *end = 0;
        }
    }
}

static void copy_lanes(const strip *s, char *to, const char *from, bool is_single, int64_t begin, int64_t end) {
    if (begin >= end || (to == from && !is_single)) return;
    if (is_single) rush_kernels(s->compute)->fill(to + begin * s->size, from, end - begin);
    else memcpy(to + begin * s->size, from + begin * s->size, (size_t)((end - begin) * s->size));
}

static char *load_in_box(const strip *s, const rush_sweep_instruction *i, char *slot) {
    int64_t begin, end;
    clip_strip(s, &i->box, &begin, &end);
    if (end - begin == s->n) return address_of(s, &i->address, 0);
    memset(slot, 0, (size_t)(begin * s->size));
    if (begin < end)
        memcpy(slot + begin * s->size, address_of(s, &i->address, begin), (size_t)((end - begin) * s->size));
    memset(slot + end * s->size, 0, (size_t)((s->n - end) * s->size));
    return slot;
}

static void choose(const strip *s, const rush_sweep_instruction *i, char *out) {
    int64_t begin, end;
    clip_strip(s, &i->box, &begin, &end);
    copy_lanes(s, out, s->values[i->in[1]], i->single & 2, 0, begin);
    copy_lanes(s, out, s->values[i->in[0]], i->single & 1, begin, end);
    copy_lanes(s, out, s->values[i->in[1]], i->single & 2, end, s->n);
}

static void run_kernel(const strip *s, const rush_kernel *kernel, const void *arguments) {
    kernel->builds[rush_isa_row][rush_element_column(s->compute)](arguments, 0, s->n, NULL);
}

static void fold(const strip *s, const rush_sweep_instruction *i, char *slot) {
    char *cell = address_of(s, &i->address, 0), *x = s->values[i->in[0]];
    if (!rush_folds_lanes(s->sweep, i)) {
        i->loop(s->n, cell, (const void *[]){cell, x}, i->single << 1);
        return;
    }
    char *spread = i->single ? s->scratch + table_bytes(s->sweep) : x;
    copy_lanes(s, spread, x, i->single, 0, s->n);
    run_kernel(s, &rush_kernel_fold_lanes,
               &(rush_fold_lanes_args){.how = i->reducer,
                                       .starts = !s->at[rush_lane_loop(&s->sweep->loops)],
                                       .x = spread,
                                       .totals = slot,
                                       .cell = s->is_last ? cell : NULL});
}

static void run_instructions(const strip *s, int begin, int end) {
    const rush_sweep_instruction *all = s->sweep->instructions;
    for (int v = begin; v < end; v++) {
        const rush_sweep_instruction *i = &all[v];
        const void *in[RUSH_MAX_OPERANDS];
        char *out = i->store ? address_of(s, &all[i->store].address, 0) : s->scratch + i->slot;
        switch (i->code) {
            case RUSH_LOAD: out = i->box.limits ? load_in_box(s, i, out) : address_of(s, &i->address, 0); break;
            case RUSH_APPLY:
                for (int k = 0; k < i->count; k++) in[k] = s->values[i->in[k]];
                i->loop(s->n, out, in, i->single);
                break;
            case RUSH_CHOOSE: choose(s, i, out); break;
            case RUSH_ROUND:
                run_kernel(s, &rush_kernel_round_to_half,
                           &(rush_round_to_half_args){
                               .is_bfloat16 = i->dtype == RUSH_BFLOAT16, .x = s->values[i->in[0]], .y = out});
                break;
            case RUSH_STORE:
                copy_lanes(s, address_of(s, &i->address, 0), s->values[i->in[0]], i->single, 0, s->n);
                break;
            case RUSH_FOLD: fold(s, i, out); break;
        }
        s->values[v] = out;
    }
}

void rush_interpret_sweep(const rush_nest_step *sweep, rush_dtype compute, char *const *pointers, int64_t first_row,
                          int64_t rows, char *scratch) {
    strip s = {.sweep = sweep,
               .compute = compute,
               .size = rush_dtypes[compute].size,
               .first_row = first_row,
               .rows = rows,
               .pointers = pointers,
               .scratch = scratch,
               .values = (char **)scratch};
    const rush_loops *loops = &sweep->loops;
    const int lane = rush_lane_loop(loops);
    const int64_t length = rush_loop_size(loops, lane, rows);
    for (int moving = 0; moving >= 0;) {
        s.at[lane] = 0;
        s.n = 1;
        run_instructions(&s, 0, sweep->n_uniform);
        for (; s.at[lane] < length; s.at[lane] += s.n) {
            s.n = rush_smaller(sweep->strip, length - s.at[lane]);
            s.is_last = s.at[lane] + s.n == length;
            run_instructions(&s, sweep->n_uniform, sweep->n_instructions);
        }
        for (moving = lane - 1; moving >= 0 && ++s.at[moving] == rush_loop_size(loops, moving, rows); moving--)
            s.at[moving] = 0;
    }
}
