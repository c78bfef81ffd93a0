// Cuts a group into tiles, and decides which of its accesses the inner loop can use in place.
#include "compile/plan.h"

enum { TILE_AREA = 4096, SQUARE = 64, FOLDED_WIDTH = 256, STAGED_BYTES = 24 << 10 /* for L1 */ };
enum {
    SHORT_FOR_A_LOOP = 16,
    SHORT_FOR_COPIES = 24,
    SHORT_FOR_STRIPS = 96
};  // rows below these are gathered, unless they join up

// If an access runs along another dimension than the count does, makes that one the rows, so that tiles are squares.
static bool face_transposed_access(rush_tiling *t, rush_access *accesses, bool may_reorder) {
    for (const rush_access *p = accesses; p < accesses + t->n_accesses; p++) {
        for (int d = 1; p->strides[0] > 1 && d < (may_reorder ? t->ndim : 2); d++) {
            if (p->strides[d] != 1) continue;
            int64_t held = t->shape[1];
            t->shape[1] = t->shape[d];
            t->shape[d] = held;
            for (rush_access *q = accesses; q < accesses + t->n_accesses; q++) {
                held = q->strides[1];
                q->strides[1] = q->strides[d];
                q->strides[d] = held;
            }
            return true;
        }
    }
    return false;
}

static int find_twin(const rush_fusion_group *g, const rush_access *accesses, int fold) {
    for (int k = g->n_loads; accesses[fold].mode != RUSH_FOLDS_TILES && k < fold; k++) {
        if (accesses[k].mode == RUSH_DIRECT && g->memrefs[k].value == g->memrefs[fold].value) return k + 1;
    }
    return 0;
}

// Returns how many accesses pass through scratch.
static int choose_modes(const rush_fusion_group *g, rush_tiling *t, rush_access *accesses, int64_t short_row) {
    int staged = 0;
    t->accesses = accesses;
    t->joins_rows = true;
    for (int k = 0; k < t->n_accesses; k++) {
        rush_access *p = &accesses[k];
        bool packed = p->strides[0] == 1 && (t->shape[1] == 1 || p->strides[1] == t->shape[0]);
        bool by_rows = (t->shape[0] >= short_row || t->shape[1] == 1) && p->strides[0] <= 1;
        if (p->mode > RUSH_SCATTERED) p->twin = find_twin(g, accesses, k);
        else if (p->dtype != t->compute || !(packed || by_rows))
            p->mode = k < g->n_loads ? RUSH_GATHERED : RUSH_SCATTERED;
        else if (!p->strides[0]) p->mode = RUSH_REPEATED;
        staged += rush_uses_scratch(p);
        t->joins_rows &= packed || p->mode >= RUSH_GATHERED;
    }
    return staged;
}

static void set_tiles(rush_tiling *t, int staged, bool transposes, bool folds_columns) {
    int64_t room = (RUSH_TILE_SCRATCH - rush_access_table_bytes(t->n_accesses)) / rush_larger(staged, 1) / 64 * 64;
    if (staged > 1) room = rush_smaller(room, rush_larger(STAGED_BYTES / staged / 1024, 4) * 1024);
    int64_t area = rush_smaller(TILE_AREA, room / t->size);
    int64_t widest = transposes ? rush_larger(SQUARE, area / t->shape[1]) : folds_columns ? FOLDED_WIDTH : area;
    t->tile_columns = rush_smaller(t->shape[0], rush_smaller(widest, area));
    t->tile_rows = rush_smaller(t->shape[1], area / t->tile_columns);
    t->across = rush_ceil_div(t->shape[0], t->tile_columns);
    t->down = rush_ceil_div(t->shape[1], t->tile_rows);
    t->tiles = t->across * t->down * rush_product(t->shape + 2, t->ndim - 2);
}

static void count_pieces(const rush_tiling *t, const rush_access *p, rush_memref *b) {
    bool columns = p->mode == RUSH_FOLDS_COLUMNS;
    b->outer = columns ? 1 : b->operand.numel;
    b->inner = columns ? b->operand.numel : 1;
    b->pieces = columns ? t->tiles / t->across : p->mode == RUSH_FOLDS_ROWS ? t->across : t->tiles / b->outer;
}

void rush_choose_tiles(rush_fusion_group *g, rush_access *accesses, rush_heap *heap) {
    rush_tiling *t = &g->tiling, *strips = &g->interpreter_tiling;
    bool folds = false, folds_columns = false;
    for (const rush_access *p = accesses; p < accesses + t->n_accesses; p++) {
        folds |= p->mode > RUSH_SCATTERED;
        folds_columns |= p->mode == RUSH_FOLDS_COLUMNS;
    }
    bool transposes = face_transposed_access(t, accesses, !folds);
    rush_access *interpreted_accesses = RUSH_TAKE(heap, t->n_accesses, rush_access);
    if (!interpreted_accesses) return;
    *strips = *t;
    memcpy(interpreted_accesses, accesses, t->n_accesses * sizeof *accesses);
    int staged = choose_modes(g, strips, interpreted_accesses, g->n_instructions ? SHORT_FOR_STRIPS : SHORT_FOR_COPIES);
    choose_modes(g, t, accesses, SHORT_FOR_A_LOOP);
    set_tiles(strips, staged, transposes, folds_columns);
    set_tiles(t, staged, transposes, folds_columns);
    g->is_one_row = t->tiles == 1 && strips->joins_rows && !staged && !folds;
    for (int k = g->n_loads; k < t->n_accesses; k++) {
        if (accesses[k].mode > RUSH_SCATTERED) count_pieces(t, &accesses[k], &g->memrefs[k]);
    }
}
