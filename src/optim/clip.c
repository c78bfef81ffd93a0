// Clipping gradients by their joint norm.
#include "optim/optim.h"

rush_tensor *rush_grad_norm(rush_list parameters, double norm_type) {
    rush_tensor **norms = rush_scratch(parameters.count, sizeof *norms);
    int count = 0;
    bool grad_mode = rush_set_grad_enabled(false);
    for (int i = 0; norms && i < parameters.count; i++) {
        rush_tensor *grad = rush_get_grad(parameters.items[i]);
        if (grad) norms[count++] = rush_norm_with(grad, norm_type, RUSH_NO_INTS, false, RUSH_AUTO);
    }
    rush_tensor *total =
        count ? rush_norm_with(rush_stack((rush_list){norms, count}), norm_type, RUSH_NO_INTS, false, RUSH_AUTO)
              : rush_zeros((rush_ints){0});
    rush_set_grad_enabled(grad_mode);
    return total;
}

rush_tensor *rush_clip_grad_norm(rush_list parameters, double max_norm, double norm_type) {
    const char *outer = rush_begin_op("clip_grad_norm");
    rush_scope scope = rush_open();
    rush_tensor *total = rush_grad_norm(parameters, norm_type);
    bool grad_mode = rush_set_grad_enabled(false);
    rush_tensor *factor =
        rush_clamp_max(rush_div(rush_number(max_norm), rush_add(total, rush_number(1e-6))), rush_integer(1));
    for (int i = 0; i < parameters.count; i++) {
        rush_tensor *grad = rush_get_grad(parameters.items[i]);
        if (grad) rush_mul_(grad, factor);
    }
    rush_set_grad_enabled(grad_mode);
    rush_end_op(outer);
    return rush_leave_with(scope, total);
}
