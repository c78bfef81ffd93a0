#include "tensor/pieces.h"

#ifdef RUSH_CHECKED
int64_t rush_piece_elements = 1 << 18;
#endif

rush_tensor *rush_piece(rush_tensor *t, int dim, int64_t start, int64_t count) {
    if (!t || dim < 0 || t->shape[dim] == 1) return t;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(t));
    shape.items[dim] = rush_smaller(count, t->shape[dim] - start);
    return rush_relayout(t, rush_ints_of(&shape), t->strides, t->offset + start * t->strides[dim]);
}

int rush_outermost_dim(const rush_tensor *t, uint64_t whole) {
    int best = -1;
    for (int d = 0; d < t->ndim; d++) {
        if (t->shape[d] > 1 && !(whole >> d & 1) && (best < 0 || t->strides[d] > t->strides[best])) best = d;
    }
    return best;
}

bool rush_visit_runs(rush_tensor *t, rush_dtype dtype, rush_run_visitor *visit, void *context) {
    if (!t) return false;
    if (t->numel <= RUSH_PIECE || (t->contiguous && t->dtype == dtype)) {
        const void *data = rush_packed_data(t, dtype);
        return !rush_pending() && visit(data, t->numel, context);
    }
    int d = 0;
    while (t->shape[d] == 1) d++;
    const int64_t step = rush_larger(RUSH_PIECE / (t->numel / t->shape[d]), 1);
    bool goes_on = true;
    for (int64_t start = 0; goes_on && start < t->shape[d]; start += step) {
        rush_scope scope = rush_open();
        goes_on = rush_visit_runs(rush_piece(t, d, start, step), dtype, visit, context);
        rush_leave(scope);
    }
    return goes_on;
}
