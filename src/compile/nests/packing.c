// Copies an operand to a local array, where its lanes are strided or of another dtype. Later sweeps share the copy.
#include "compile/nests/layout.h"

// An operand that has been laid out for the loops of some sweep, with `run` of its neighbours.
typedef struct rush_packing {
    struct rush_packing *next;
    rush_loops loops;
    rush_box box;
    rush_place far, near;
    int64_t run, run_stride;
} packing;

static bool differ_only_in_offset(const rush_place *a, const rush_box *a_box, const rush_place *b,
                                  const rush_box *b_box) {
    return a->space == b->space && a->index == b->index && a->dtype == b->dtype &&
           !memcmp(a->strides, b->strides, sizeof a->strides) && !memcmp(a_box->low, b_box->low, sizeof a_box->low) &&
           !memcmp(a_box->high, b_box->high, sizeof a_box->high);
}

static const packing *find_packing(const rush_layouter *l, const rush_loops *loops, const rush_place *p,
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
static void add_packing(rush_layouter *l, packing *p) {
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
    rush_place near = p->near = rush_new_local(l, numel, is_lasting);
    memcpy(near.strides, strides, sizeof strides);
    for (int to = 0; to < loops.count; to++)
        *(origins[to] < 0 ? &p->run_stride : &p->near.strides[origins[to]]) = strides[to];
    rush_nest_step *step =
        rush_add_transfer(l, is_lasting ? RUSH_STARTING : RUSH_EACH_TILE, RUSH_PACK, loops, &near, &far);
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
rush_place rush_pack_load(rush_layouter *l, const rush_sweep_draft *sweep, const rush_loops *loops,
                          const rush_place *places, int i) {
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
