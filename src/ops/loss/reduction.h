// The `reduction` argument that every loss takes.
#pragma once

#include "call/common.h"

enum { RUSH_MEAN_REDUCTION, RUSH_SUM_REDUCTION, RUSH_NO_REDUCTION };

static inline int rush_reduction_named(const char *name) {
    return RUSH_CHOICE("reduction", name, RUSH_VALUE_ERROR, "mean", "sum", "none");
}

static inline rush_tensor *rush_reduce_loss(rush_tensor *losses, int reduction) {
    return reduction == RUSH_MEAN_REDUCTION  ? rush_mean(losses)
           : reduction == RUSH_SUM_REDUCTION ? rush_sum(losses)
                                             : losses;
}

// The .cut of a loss whose inputs broadcast together; and of one whose first two are [batch, classes] or [batch].
bool rush_cut_loss(const rush_call *c, rush_cut *cut);
bool rush_cut_loss_by_rows(const rush_call *c, rush_cut *cut);
