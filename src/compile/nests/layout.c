// Gives a draft's values their addresses, and adds the steps that move them to where a sweep can use them.
//
// A member is written straight to its buffer if that is needed and suits its sweep. Otherwise it has a local array, for
// one tile's rows, with the lanes innermost.
#include "compile/nests/layout.h"

// ---- Members

static bool folds_rows(const rush_statement *s) { return rush_folds_axis(s, s->row_axis); }

// A product's few columns would leave most lanes empty, so then its transpose is made.
static bool is_made_transposed(const rush_statement *s) {
    return s->kind == RUSH_IR_MATMUL && folds_rows(s) && s->sizes[RUSH_AXIS_N] < 8 &&
           s->sizes[RUSH_AXIS_M] > s->sizes[RUSH_AXIS_N];
}

static int innermost_axis(const rush_layouter *l, const rush_member *m) {
    const rush_statement *s = m->s;
    if (s->kind == RUSH_IR_MATMUL) return is_made_transposed(s) ? RUSH_AXIS_M : RUSH_AXIS_N;
    const int lane = m->axes[m->n_loops - 1];
    return rush_folds_axis(s, lane) ? rush_choose_lane_axis(s, ~s->folded, l->draft->short_axis) : lane;
}

// Those of its local array.
static int order_kept_axes(const rush_layouter *l, const rush_member *m, int *order) {
    const int innermost = innermost_axis(l, m);
    int count = 0;
    for (int a = 0; a < m->s->n_axes; a++) {
        if (a != innermost && !rush_folds_axis(m->s, a)) order[count++] = a;
    }
    if (innermost >= 0) order[count++] = innermost;
    return count;
}

// Whether a sweep converts such lanes itself. It is slow with a part of a vector, so they must seldom end in one.
static bool converts_in_registers(const rush_layouter *l, rush_dtype dtype, int64_t lanes) {
    enum { WHOLE_VECTORS = 16, MANY_LANES = 256 };
    return rush_is_half(dtype) && l->nest->compute == RUSH_FLOAT32 &&
           (lanes % WHOLE_VECTORS == 0 || lanes >= MANY_LANES);
}

static bool writes_its_buffer(const rush_layouter *l, const rush_member *m) {
    const rush_statement *s = m->s;
    if (s->kind == RUSH_IR_MATMUL) return m->is_needed && !folds_rows(s);
    if (!m->is_needed || rush_accumulates(m)) return false;
    const int lane = innermost_axis(l, m);
    return s->strides[lane] == 1 &&
           (s->dtype == s->compute || (!m->is_loaded && converts_in_registers(l, s->dtype, s->sizes[lane])));
}

static rush_place buffer_of(const rush_statement *s) {
    rush_place p = {.space = RUSH_IN_PLAN, .index = s->buffer, .dtype = s->dtype};
    memcpy(p.strides, s->strides, sizeof p.strides);
    return p;
}

static void give_home(rush_layouter *l, rush_member *m) {
    const rush_statement *s = m->s;
    m->home = buffer_of(s);
    if (writes_its_buffer(l, m)) return;
    int order[RUSH_AXES];
    int64_t numel = 1, strides[RUSH_AXES] = {0};
    for (int i = order_kept_axes(l, m, order) - 1; i >= 0; i--) {
        strides[order[i]] = numel;
        numel *= order[i] == s->row_axis ? l->nest->tile_rows : s->sizes[order[i]];
    }
    m->home = rush_new_local(l, numel, folds_rows(s));
    memcpy(m->home.strides, strides, sizeof strides);
    if (s->kind == RUSH_IR_MATMUL ? !folds_rows(s) : !rush_accumulates(m)) return;
    const rush_loops all = {.count = 1, .rows = -1, .sizes = {numel}};
    rush_nest_step *step = rush_new_step(l, folds_rows(s) ? RUSH_OPENING : RUSH_EACH_TILE, RUSH_CLEAR, all, 1);
    if (!step) return;
    step->reducer = s->kind == RUSH_IR_MATMUL ? RUSH_SUM : s->reducer;
    rush_own_pointer(l, step, &m->home);
}

// Returns where a chunk's total goes.
static rush_place add_total(rush_layouter *l, const rush_statement *s) {
    rush_nest *nest = l->nest;
    rush_place p = buffer_of(s);
    rush_nest_total *total = RUSH_TAKE(l->heap, 1, rush_nest_total);
    if (!total) return p;
    *total = (rush_nest_total){.next = nest->totals,
                               .reducer = s->kind == RUSH_IR_MATMUL ? RUSH_SUM : s->reducer,
                               .buffer = s->buffer,
                               .dtype = s->dtype,
                               .offset = nest->total_bytes,
                               .numel = rush_axes_product(s, ~s->folded)};
    nest->totals = total;
    nest->total_bytes += rush_round_up(nest->chunks * total->numel * l->size, 64);
    p.space = RUSH_IN_TOTALS;
    p.dtype = nest->compute;
    p.offset = total->offset;
    return p;
}

static void send_out(rush_layouter *l, const rush_member *m) {
    const rush_statement *s = m->s;
    const rush_place target = folds_rows(s) ? add_total(l, s) : buffer_of(s);
    int order[RUSH_AXES];
    rush_loops loops = {.count = order_kept_axes(l, m, order), .rows = -1, .per_row = 1};
    rush_place near = m->home, far = target;
    for (int i = 0; i < loops.count; i++) {
        loops.sizes[i] = s->sizes[order[i]];
        near.strides[i] = m->home.strides[order[i]];
        far.strides[i] = target.strides[order[i]];
        if (order[i] == s->row_axis) loops.rows = i;
    }
    rush_nest_step *step =
        rush_add_transfer(l, folds_rows(s) ? RUSH_CLOSING : RUSH_EACH_TILE, RUSH_UNPACK, loops, &near, &far);
    if (!step) return;
    if (folds_rows(s)) step->pointers[step->far.pointer].per_chunk = l->nest->totals->numel * l->size;
    rush_merge_loops(step);
}

// ---- Sweeps and products

static rush_place place_of_member(const rush_member *m, const rush_position *at) {
    rush_place p = m->home;
    memset(p.strides, 0, sizeof p.strides);
    for (int a = 0; a < m->s->n_axes; a++) {
        const rush_coordinate c = at->at[a];
        p.offset += c.base * m->home.strides[a] * rush_dtypes[p.dtype].size;
        if (c.axis >= 0) p.strides[c.axis] = c.step * m->home.strides[a];
    }
    return p;
}

static rush_place place_of(rush_layouter *l, const rush_draft_instruction *d) {
    if (d->member) return place_of_member(d->member, &d->position);
    const rush_operand *o = d->operand;
    if (o->kind != RUSH_IN_BUFFER) {
        rush_buffer_append(&l->numbers, o, sizeof *o);
        return (rush_place){
            .space = RUSH_IN_NUMBERS, .dtype = l->nest->compute, .offset = l->nest->n_numbers++ * l->size};
    }
    rush_place p = {.space = RUSH_IN_PLAN,
                    .index = o->index,
                    .dtype = o->dtype,
                    .offset = o->offset + d->instruction.address.offset * rush_dtypes[o->dtype].size};
    memcpy(p.strides, d->instruction.address.strides, sizeof p.strides);
    return p;
}

static void add_product(rush_layouter *l, const rush_sweep_draft *sweep, rush_place *places) {
    enum { A, B, BIAS, M = RUSH_AXIS_M, N = RUSH_AXIS_N, K = RUSH_AXIS_K };
    const rush_member *m = sweep->first;
    const int64_t *sizes = sweep->loops.sizes;
    if (!folds_rows(m->s) && places[B].strides[N] > 1 && sizes[N] > 3) {
        // Laid out once, by rows.
        const rush_loops by_rows = {.count = 2, .rows = -1, .per_row = 1, .sizes = {sizes[K], sizes[N]}};
        places[B].strides[0] = places[B].strides[K];
        places[B].strides[K] = 0;
        places[B] = rush_pack_load(l, sweep, &by_rows, places, B);
        places[B].strides[K] = places[B].strides[0];
        places[B].strides[M] = 0;
    }
    rush_nest_step *step = rush_new_step(l, RUSH_EACH_TILE, RUSH_MULTIPLY, sweep->loops, 4);
    if (!step) return;
    const bool swaps = is_made_transposed(m->s);
    const int rows = swaps ? N : M, columns = swaps ? M : N;
    const rush_place *a = &places[swaps ? B : A], *b = &places[swaps ? A : B];
    rush_own_pointer(l, step, a);
    rush_own_pointer(l, step, b);
    rush_own_pointer(l, step, &m->home);
    if (folds_rows(m->s)) rush_own_pointer(l, step, &m->home);
    else if (sweep->n_instructions > BIAS) rush_own_pointer(l, step, &places[BIAS]);
    step->gemm =
        (rush_gemm){.m = sizes[rows],
                    .n = sizes[columns],
                    .k = sizes[K],
                    .a = {.row_stride = a->strides[rows], .column_stride = a->strides[K]},
                    .b = {.row_stride = b->strides[K], .column_stride = sizes[columns] > 1 ? b->strides[columns] : 1},
                    .c_stride = m->home.strides[rows],
                    .addend_stride = folds_rows(m->s) ? m->home.strides[rows] : 0};
    l->nest->helper_bytes = rush_larger(l->nest->helper_bytes, RUSH_GEMM_SCRATCH);
}

// A half operand that all rows share is packed, since that converts it only once.
static bool loads_in_place(const rush_layouter *l, const rush_loops *loops, const rush_place *p, const rush_box *box) {
    const int lane = rush_lane_loop(loops);
    if (p->dtype == l->nest->compute) return p->strides[lane] <= 1;
    return p->strides[lane] == 1 && p->strides[loops->rows] && !box->limits &&
           converts_in_registers(l, p->dtype, loops->sizes[lane]);
}

static void add_sweep(rush_layouter *l, const rush_sweep_draft *sweep, const rush_place *places) {
    const int count = sweep->n_instructions;
    rush_place *near = RUSH_TAKE(l->draft->heap, count, rush_place);
    int *numbers = RUSH_TAKE(l->draft->heap, count, int);
    int addresses = 0;
    for (int i = 0; numbers && i < count; i++) {
        const rush_sweep_instruction *instruction = &sweep->instructions[i].instruction;
        const bool packs =
            instruction->code == RUSH_LOAD && !loads_in_place(l, &sweep->loops, &places[i], &instruction->box);
        near[i] = packs ? rush_pack_load(l, sweep, &sweep->loops, places, i) : places[i];
        addresses += rush_has_address(instruction);
    }
    rush_nest_step *step = rush_new_step(l, RUSH_EACH_TILE, RUSH_SWEEP, sweep->loops, addresses);
    if (!step || !(step->instructions = RUSH_TAKE(l->heap, count, rush_sweep_instruction))) return;
    for (int varies = 0; varies < 2; varies++) {
        step->n_uniform = step->n_instructions;
        for (int i = 0; i < count; i++) {
            rush_sweep_instruction instruction = sweep->instructions[i].instruction;
            if (instruction.varies != varies) continue;
            for (int k = 0; k < instruction.count; k++) instruction.in[k] = numbers[instruction.in[k]];
            if (rush_has_address(&instruction)) instruction.address = rush_shared_pointer(l, step, &near[i]);
            numbers[i] = step->n_instructions++;
            step->instructions[numbers[i]] = instruction;
        }
    }
    l->has_failed |= step->n_pointers > RUSH_MOST_POINTERS;
    rush_merge_loops(step);
    rush_choose_totals(step, l->nest->tile_rows);
    l->nest->helper_bytes = rush_larger(l->nest->helper_bytes, rush_prepare_sweep(l->nest, step, l->draft->heap));
}

static void add_steps(rush_layouter *l, const rush_sweep_draft *sweep) {
    rush_place *places = RUSH_TAKE(l->draft->heap, sweep->n_instructions, rush_place);
    for (rush_member *m = sweep->first; m; m = m->next) {
        if (rush_is_written(m)) give_home(l, m);
    }
    if (rush_pending()) return;
    for (int i = 0; i < sweep->n_instructions; i++) {
        if (rush_has_address(&sweep->instructions[i].instruction)) places[i] = place_of(l, &sweep->instructions[i]);
    }
    if (rush_is_product(sweep)) add_product(l, sweep, places);
    else add_sweep(l, sweep, places);
    for (const rush_member *m = sweep->first; m; m = m->next) {
        if (m->is_needed && m->home.space == RUSH_IN_THREAD) send_out(l, m);
    }
}

// ---- The nest

static void find_facts(const rush_layouter *l, rush_nest_facts *facts) {
    rush_nest *nest = l->nest;
    *facts = (rush_nest_facts){.tile_bytes = nest->local_bytes - l->lasting_bytes, .has_totals = nest->totals != NULL};
    const double tiles = (double)nest->rows / (double)nest->tile_rows;
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) {
        for (const rush_nest_step *step = nest->steps[moment]; step; step = step->next) {
            const double work = rush_step_work(step, nest->compute, nest->tile_rows);
            const rush_loops *loops = &step->loops;
            if (moment == RUSH_EACH_TILE) facts->tile_work += work;
            else if (moment != RUSH_STARTING) facts->chunk_work += work;
            facts->has_products |= step->kind == RUSH_MULTIPLY;
            if (step->kind != RUSH_SWEEP) continue;
            nest->sweep_work += work * tiles;
            if (loops->rows == rush_lane_loop(loops) && loops->per_row == 1) facts->lane_work += work;
        }
    }
    // A chunk's totals go to memory, and another core may have to fetch them to add them up.
    enum { WORK_FOR_A_LINE = 24 };
    facts->chunk_work += WORK_FOR_A_LINE * (double)nest->total_bytes / (double)nest->chunks / 64;
    nest->work = facts->tile_work * tiles + facts->chunk_work * (double)nest->chunks;
    for (int i = 0; i < l->draft->n_sweeps; i++) {
        for (const rush_member *m = l->draft->sweeps[i]->first; m; m = m->next) {
            const rush_statement *s = m->s;
            const unsigned outside_lanes = s->folded & m->looped & ~(1u << m->axes[m->n_loops - 1]);
            if (rush_is_written(m) && outside_lanes >> s->row_axis & 1)
                facts->most_sums = rush_larger(facts->most_sums, rush_axes_product(s, outside_lanes) / nest->rows);
        }
    }
}

rush_nest *rush_lay_out_nest(const rush_nest_draft *draft, rush_tile_sizes sizes, rush_heap *heap,
                             rush_nest_facts *facts) {
    rush_nest *nest = RUSH_TAKE(heap, 1, rush_nest);
    if (!nest) return NULL;
    *nest = (rush_nest){.compute = draft->cluster->first->compute,
                        .rows = sizes.rows,
                        .chunk_rows = sizes.chunk_rows,
                        .tile_rows = sizes.tile_rows,
                        .chunks = rush_ceil_div(sizes.rows, sizes.chunk_rows),
                        .n_statements = draft->cluster->n_members};
    rush_layouter l = {.draft = draft, .nest = nest, .heap = heap, .size = rush_dtypes[nest->compute].size};
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) l.ends[moment] = &nest->steps[moment];
    for (int i = 0; i < draft->n_sweeps && !rush_pending(); i++) {
        if (draft->sweeps[i]->n_instructions) add_steps(&l, draft->sweeps[i]);
    }
    rush_place_locals(&l);
    nest->numbers = RUSH_TAKE(heap, nest->n_numbers, rush_operand);
    if (nest->numbers && nest->n_numbers) memcpy(nest->numbers, l.numbers.data, l.numbers.size);
    if (!rush_pending()) find_facts(&l, facts);
    rush_buffer_free(&l.locals);
    rush_buffer_free(&l.numbers);
    return rush_pending() || l.has_failed ? NULL : nest;
}
