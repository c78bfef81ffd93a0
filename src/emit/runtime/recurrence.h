// The loop over time of a recurrent layer in emitted code. The weights are not packed ahead of it.
#pragma once

#include "kernels/linalg/gemm.h"

#define PANEL_GEMM gemm
#include "kernels/nn/rnn.h"

static void run_recurrence(rush_recurrence *a, rush_layer_kernel *kernel, bool backward, void *scratch) {
    for (int64_t i = 0; i < a->steps + backward; i++) {
        a->step = backward ? a->steps - 1 - i : i;
        kernel(a, 0, rush_ceil_div(a->width, PANEL) * rush_ceil_div(a->batch, RUSH_RECURRENT_ROWS), scratch);
    }
}
