// Gives a draft's values their addresses, and adds the steps that move them to where a sweep can use them.
//
// A member is written straight to its buffer if that is needed and suits its sweep. Otherwise it has a local array, for
// one tile's rows, with the lanes innermost. Local arrays that are not alive together share memory.
#include "compile/nests/draft.h"

typedef struct {
    int64_t bytes, offset;
    bool is_lasting;  // beyond a tile
    const rush_nest_step *last_user;
} local_array;

// An operand that has been laid out for the loops of some sweep, with `run` of its neighbours.
typedef struct packing {
    struct packing *next;
    rush_loops loops;
    rush_box box;
    rush_place far, near;
    int64_t run, run_stride;
} packing;

typedef struct {
    const rush_nest_draft *draft;
    rush_nest *nest;
    rush_heap *heap;
    int64_t size;  // of an element
    rush_nest_step **ends[RUSH_MOMENTS];
    rush_buffer locals, numbers;
    packing *packings;
    bool has_failed;
} layouter;

// ---- Steps and arrays

static local_array *local_at(const layouter *l, int index) { return (local_array *)l->locals.data + index; }

// The strides are left to the caller.
static rush_place new_local(layouter *l, int64_t numel, bool is_lasting) {
    const int64_t lines =
        rush_ceil_div(numel * l->size, 64) | 1;  // so that neighbours start in other sets of the cache
    const local_array array = {.bytes = 64 * lines, .offset = -1, .is_lasting = is_lasting};
    const int index = (int)(l->locals.size / sizeof array);
    rush_buffer_append(&l->locals, &array, sizeof array);
    return (rush_place){.space = RUSH_IN_THREAD, .index = index, .dtype = l->nest->compute};
}

static rush_nest_step *new_step(layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops, int pointers) {
    rush_nest_step *step = RUSH_TAKE(l->heap, 1, rush_nest_step);
    rush_pointer *room = RUSH_TAKE(l->heap, pointers, rush_pointer);
    if (!room) return NULL;
    step->kind = kind;
    step->loops = loops;
    step->pointers = room;
    *l->ends[moment] = step;
    l->ends[moment] = &step->next;
    return step;
}

static rush_pointer pointer_to(const rush_nest_step *step, const rush_place *p) {
    const bool moves = p->space == RUSH_IN_PLAN && step->loops.rows >= 0;
    return (rush_pointer){.space = p->space,
                          .index = p->index,
                          .offset = p->offset,
                          .per_row = moves ? p->strides[step->loops.rows] * rush_dtypes[p->dtype].size : 0};
}

static rush_strided own_pointer(layouter *l, rush_nest_step *step, const rush_place *p) {
    rush_strided address = {.pointer = step->n_pointers++};
    memcpy(address.strides, p->strides, sizeof address.strides);
    step->pointers[address.pointer] = pointer_to(step, p);
    if (p->space == RUSH_IN_THREAD) local_at(l, p->index)->last_user = step;
    return address;
}

// Offsets count from a sweep's first use of an array, so the repeats of an unrolled loop get the same code.
static rush_strided shared_pointer(layouter *l, rush_nest_step *step, const rush_place *p) {
    const rush_pointer wanted = pointer_to(step, p);
    for (int k = 0; k < step->n_pointers; k++) {
        const rush_pointer *known = &step->pointers[k];
        if (known->space != wanted.space || known->index != wanted.index || known->per_row != wanted.per_row ||
            (wanted.offset - known->offset) % l->size)
            continue;
        rush_strided address = {.pointer = k, .offset = (wanted.offset - known->offset) / l->size};
        memcpy(address.strides, p->strides, sizeof address.strides);
        return address;
    }
    return own_pointer(l, step, p);
}

static rush_nest_step *add_transfer(layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops,
                                    const rush_place *near, const rush_place *far) {
    if (!loops.count) loops.sizes[loops.count++] = 1;
    rush_nest_step *step = new_step(l, moment, kind, loops, 2);
    if (!step) return NULL;
    step->dtype = far->dtype;
    step->near = own_pointer(l, step, near);
    step->far = own_pointer(l, step, far);
    return step;
}

// ---- Packing

static bool differ_only_in_offset(const rush_place *a, const rush_box *a_box, const rush_place *b,
                                  const rush_box *b_box) {
    return a->space == b->space && a->index == b->index && a->dtype == b->dtype &&
           !memcmp(a->strides, b->strides, sizeof a->strides) && !memcmp(a_box->low, b_box->low, sizeof a_box->low) &&
           !memcmp(a_box->high, b_box->high, sizeof a_box->high);
}

static const packing *find_packing(const layouter *l, const rush_loops *loops, const rush_place *p,
                                   const rush_box *box) {
    const int64_t size = rush_dtypes[p->dtype].size;
    for (const packing *known = l->packings; known; known = known->next) {
        const int64_t distance = p->offset - known->far.offset;
        if (differ_only_in_offset(p, box, &known->far, &known->box) && distance >= 0 && distance < known->run * size &&
            distance % size == 0 && known->loops.count == loops->count && known->loops.rows == loops->rows &&
            !memcmp(known->loops.sizes, loops->sizes, sizeof loops->sizes))
            return known;
    }
    return NULL;
}

// The run is one more loop, just outside the last.
static void add_packing(layouter *l, packing *p) {
    const rush_loops *all = &p->loops;
    rush_loops loops = {.rows = -1, .per_row = 1};
    rush_place far = p->far;
    rush_box box = {0};
    int origins[RUSH_AXES];
    for (int from = 0; from < all->count; from++) {
        if (!p->far.strides[from]) continue;
        if (from == rush_lane_loop(all) && p->run > 1) {
            origins[loops.count] = -1;
            far.strides[loops.count] = 1;
            loops.sizes[loops.count++] = p->run;
        }
        const int to = loops.count++;
        origins[to] = from;
        far.strides[to] = p->far.strides[from];
        loops.sizes[to] = all->sizes[from];
        box.low[to] = p->box.low[from];
        box.high[to] = p->box.high[from];
        box.limits |= (p->box.limits >> from & 1) << to;
        if (from == all->rows) loops.rows = to;
    }
    int64_t numel = 1, strides[RUSH_AXES] = {0};
    for (int to = loops.count - 1; to >= 0; to--) {
        strides[to] = numel;
        numel *= rush_loop_size(&loops, to, l->nest->tile_rows);
    }
    const bool is_lasting = loops.rows < 0 && far.space == RUSH_IN_PLAN;
    rush_place near = p->near = new_local(l, numel, is_lasting);
    memcpy(near.strides, strides, sizeof strides);
    for (int to = 0; to < loops.count; to++)
        *(origins[to] < 0 ? &p->run_stride : &p->near.strides[origins[to]]) = strides[to];
    rush_nest_step *step = add_transfer(l, is_lasting ? RUSH_STARTING : RUSH_EACH_TILE, RUSH_PACK, loops, &near, &far);
    if (!step) return;
    step->box = box;
    rush_merge_loops(step);
}

static bool loads_neighbour(const rush_sweep_draft *sweep, const rush_place *places, int i, int64_t distance) {
    for (int j = 0; j < sweep->n_instructions; j++) {
        const rush_sweep_instruction *other = &sweep->instructions[j].instruction;
        if (other->code == RUSH_LOAD && places[j].offset == places[i].offset + distance &&
            differ_only_in_offset(&places[i], &sweep->instructions[i].instruction.box, &places[j], &other->box))
            return true;
    }
    return false;
}

// The unrolled copies of a load are packed together, which makes it a transposition.
static rush_place pack(layouter *l, const rush_sweep_draft *sweep, const rush_loops *loops, const rush_place *places,
                       int i) {
    const rush_box *box = &sweep->instructions[i].instruction.box;
    const int64_t size = rush_dtypes[places[i].dtype].size;
    const packing *found = find_packing(l, loops, &places[i], box);
    packing *made = found ? NULL : RUSH_TAKE(l->draft->heap, 1, packing);
    if (made) {
        const int64_t longest =
            loops->count < RUSH_AXES && !rush_is_product(sweep) ? places[i].strides[loops->count - 1] : 1;
        int64_t before = 0, run = 1;
        for (; run < longest && loads_neighbour(sweep, places, i, -(before + 1) * size); run++) before++;
        while (run < longest && loads_neighbour(sweep, places, i, (run - before) * size)) run++;
        *made = (packing){.next = l->packings, .loops = *loops, .box = *box, .far = places[i], .run = run};
        made->far.offset -= before * size;
        add_packing(l, made);
        found = l->packings = made;
    }
    if (!found) return places[i];
    rush_place near = found->near;
    near.offset += (places[i].offset - found->far.offset) / size * found->run_stride * l->size;
    return near;
}

// ---- Members

static bool folds_rows(const rush_statement *s) { return rush_folds_axis(s, s->row_axis); }

// A product's few columns would leave most lanes empty, so then its transpose is made.
static bool is_made_transposed(const rush_statement *s) {
    return s->kind == RUSH_IR_MATMUL && folds_rows(s) && s->sizes[RUSH_AXIS_N] < 8 &&
           s->sizes[RUSH_AXIS_M] > s->sizes[RUSH_AXIS_N];
}

static int innermost_axis(const layouter *l, const rush_member *m) {
    const rush_statement *s = m->s;
    if (s->kind == RUSH_IR_MATMUL) return is_made_transposed(s) ? RUSH_AXIS_M : RUSH_AXIS_N;
    const int lane = m->axes[m->n_loops - 1];
    return rush_folds_axis(s, lane) ? rush_choose_lane_axis(s, ~s->folded, l->draft->short_axis) : lane;
}

// Those of its local array.
static int order_kept_axes(const layouter *l, const rush_member *m, int *order) {
    const int innermost = innermost_axis(l, m);
    int count = 0;
    for (int a = 0; a < m->s->n_axes; a++) {
        if (a != innermost && !rush_folds_axis(m->s, a)) order[count++] = a;
    }
    if (innermost >= 0) order[count++] = innermost;
    return count;
}

static bool writes_its_buffer(const layouter *l, const rush_member *m) {
    const rush_statement *s = m->s;
    if (s->kind == RUSH_IR_MATMUL) return m->is_needed && !folds_rows(s);
    return m->is_needed && !rush_accumulates(m) && s->dtype == s->compute && s->strides[innermost_axis(l, m)] == 1;
}

static rush_place buffer_of(const rush_statement *s) {
    rush_place p = {.space = RUSH_IN_PLAN, .index = s->buffer, .dtype = s->dtype};
    memcpy(p.strides, s->strides, sizeof p.strides);
    return p;
}

static void give_home(layouter *l, rush_member *m) {
    const rush_statement *s = m->s;
    m->home = buffer_of(s);
    if (writes_its_buffer(l, m)) return;
    int order[RUSH_AXES];
    int64_t numel = 1, strides[RUSH_AXES] = {0};
    for (int i = order_kept_axes(l, m, order) - 1; i >= 0; i--) {
        strides[order[i]] = numel;
        numel *= order[i] == s->row_axis ? l->nest->tile_rows : s->sizes[order[i]];
    }
    m->home = new_local(l, numel, folds_rows(s));
    memcpy(m->home.strides, strides, sizeof strides);
    if (s->kind == RUSH_IR_MATMUL ? !folds_rows(s) : !rush_accumulates(m)) return;
    const rush_loops all = {.count = 1, .rows = -1, .sizes = {numel}};
    rush_nest_step *step = new_step(l, folds_rows(s) ? RUSH_OPENING : RUSH_EACH_TILE, RUSH_CLEAR, all, 1);
    if (!step) return;
    step->reducer = s->kind == RUSH_IR_MATMUL ? RUSH_SUM : s->reducer;
    own_pointer(l, step, &m->home);
}

// Returns where a chunk's total goes.
static rush_place add_total(layouter *l, const rush_statement *s) {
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

static void send_out(layouter *l, const rush_member *m) {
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
        add_transfer(l, folds_rows(s) ? RUSH_CLOSING : RUSH_EACH_TILE, RUSH_UNPACK, loops, &near, &far);
    if (!step) return;
    if (folds_rows(s)) step->pointers[step->far.pointer].per_chunk = l->nest->totals->numel * l->size;
    rush_merge_loops(step);
}

// ---- Sweeps and products

static rush_place place_of_member(const layouter *l, const rush_member *m, const rush_position *at) {
    rush_place p = m->home;
    memset(p.strides, 0, sizeof p.strides);
    for (int a = 0; a < m->s->n_axes; a++) {
        const rush_coordinate c = at->at[a];
        p.offset += c.base * m->home.strides[a] * l->size;
        if (c.axis >= 0) p.strides[c.axis] = c.step * m->home.strides[a];
    }
    return p;
}

static rush_place place_of(layouter *l, const rush_draft_instruction *d) {
    if (d->member) return place_of_member(l, d->member, &d->position);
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

static void add_product(layouter *l, const rush_sweep_draft *sweep, rush_place *places) {
    enum { A, B, BIAS, M = RUSH_AXIS_M, N = RUSH_AXIS_N, K = RUSH_AXIS_K };
    const rush_member *m = sweep->first;
    const int64_t *sizes = sweep->loops.sizes;
    if (!folds_rows(m->s) && places[B].strides[N] > 1 && sizes[N] > 3) {
        // Laid out once, by rows.
        const rush_loops by_rows = {.count = 2, .rows = -1, .per_row = 1, .sizes = {sizes[K], sizes[N]}};
        places[B].strides[0] = places[B].strides[K];
        places[B].strides[K] = 0;
        places[B] = pack(l, sweep, &by_rows, places, B);
        places[B].strides[K] = places[B].strides[0];
        places[B].strides[M] = 0;
    }
    rush_nest_step *step = new_step(l, RUSH_EACH_TILE, RUSH_MULTIPLY, sweep->loops, 4);
    if (!step) return;
    const bool swaps = is_made_transposed(m->s);
    const int rows = swaps ? N : M, columns = swaps ? M : N;
    const rush_place *a = &places[swaps ? B : A], *b = &places[swaps ? A : B];
    own_pointer(l, step, a);
    own_pointer(l, step, b);
    own_pointer(l, step, &m->home);
    if (folds_rows(m->s)) own_pointer(l, step, &m->home);
    else if (sweep->n_instructions > BIAS) own_pointer(l, step, &places[BIAS]);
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

static void add_sweep(layouter *l, const rush_sweep_draft *sweep, const rush_place *places) {
    const int count = sweep->n_instructions, lane = rush_lane_loop(&sweep->loops);
    rush_place *near = RUSH_TAKE(l->draft->heap, count, rush_place);
    int *numbers = RUSH_TAKE(l->draft->heap, count, int);
    int addresses = 0;
    for (int i = 0; numbers && i < count; i++) {
        const rush_sweep_instruction *instruction = &sweep->instructions[i].instruction;
        const bool suits = places[i].dtype == l->nest->compute && places[i].strides[lane] <= 1;
        near[i] = instruction->code == RUSH_LOAD && !suits ? pack(l, sweep, &sweep->loops, places, i) : places[i];
        addresses += rush_has_address(instruction);
    }
    rush_nest_step *step = new_step(l, RUSH_EACH_TILE, RUSH_SWEEP, sweep->loops, addresses);
    if (!step || !(step->instructions = RUSH_TAKE(l->heap, count, rush_sweep_instruction))) return;
    for (int varies = 0; varies < 2; varies++) {
        step->n_uniform = step->n_instructions;
        for (int i = 0; i < count; i++) {
            rush_sweep_instruction instruction = sweep->instructions[i].instruction;
            if (instruction.varies != varies) continue;
            for (int k = 0; k < instruction.count; k++) instruction.in[k] = numbers[instruction.in[k]];
            if (rush_has_address(&instruction)) instruction.address = shared_pointer(l, step, &near[i]);
            numbers[i] = step->n_instructions++;
            step->instructions[numbers[i]] = instruction;
        }
    }
    l->has_failed |= step->n_pointers > RUSH_MOST_POINTERS;
    rush_merge_loops(step);
    rush_choose_totals(step, l->nest->tile_rows);
    l->nest->helper_bytes = rush_larger(l->nest->helper_bytes, rush_prepare_sweep(l->nest, step, l->draft->heap));
}

static void add_steps(layouter *l, const rush_sweep_draft *sweep) {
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

// ---- Sharing memory

// The last array to be freed is the first to be taken again, since it is still in cache.
static void place_local(layouter *l, local_array *array, int *freed, int *n_freed) {
    for (int i = *n_freed - 1; i >= 0 && !array->is_lasting; i--) {
        if (local_at(l, freed[i])->bytes != array->bytes) continue;
        array->offset = local_at(l, freed[i])->offset;
        memmove(freed + i, freed + i + 1, (--*n_freed - i) * sizeof *freed);
        return;
    }
    array->offset = l->nest->local_bytes;
    l->nest->local_bytes += array->bytes;
}

static void place_locals(layouter *l) {
    int *freed = RUSH_TAKE(l->draft->heap, l->locals.size / sizeof(local_array), int);
    int n_freed = 0;
    for (int moment = 0; freed && moment < RUSH_MOMENTS; moment++) {
        for (rush_nest_step *step = l->nest->steps[moment]; step; step = step->next) {
            rush_pointer *const end = step->pointers + step->n_pointers;
            for (rush_pointer *p = step->pointers; p < end; p++) {
                local_array *array = p->space == RUSH_IN_THREAD ? local_at(l, p->index) : NULL;
                if (array && array->offset < 0) place_local(l, array, freed, &n_freed);
                if (array) p->offset += array->offset;
            }
            for (const rush_pointer *p = step->pointers; p < end; p++) {
                local_array *array = p->space == RUSH_IN_THREAD ? local_at(l, p->index) : NULL;
                if (!array || array->is_lasting || array->last_user != step) continue;
                array->last_user = NULL;
                freed[n_freed++] = p->index;
            }
        }
    }
}

// ---- The nest

static void find_facts(const layouter *l, rush_nest_facts *facts) {
    rush_nest *nest = l->nest;
    *facts = (rush_nest_facts){.tile_bytes = nest->local_bytes, .has_totals = nest->totals != NULL};
    for (size_t i = 0; i < l->locals.size / sizeof(local_array); i++)
        facts->tile_bytes -= local_at(l, (int)i)->is_lasting ? local_at(l, (int)i)->bytes : 0;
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
    layouter l = {.draft = draft, .nest = nest, .heap = heap, .size = rush_dtypes[nest->compute].size};
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) l.ends[moment] = &nest->steps[moment];
    for (int i = 0; i < draft->n_sweeps && !rush_pending(); i++) {
        if (draft->sweeps[i]->n_instructions) add_steps(&l, draft->sweeps[i]);
    }
    place_locals(&l);
    nest->numbers = RUSH_TAKE(heap, nest->n_numbers, rush_operand);
    if (nest->numbers && nest->n_numbers) memcpy(nest->numbers, l.numbers.data, l.numbers.size);
    if (!rush_pending()) find_facts(&l, facts);
    rush_buffer_free(&l.locals);
    rush_buffer_free(&l.numbers);
    return rush_pending() || l.has_failed ? NULL : nest;
}
