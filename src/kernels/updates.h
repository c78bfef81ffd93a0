// The optimizer updates: one pass over a parameter, its gradient and its state.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector.h"

static void sgd(const rush_sgd_update_args *a, int64_t begin, int64_t end) {
    const rush_sgd_options o = a->options;
    elem *parameter = (elem *)a->parameter + begin, *momentum = a->momentum ? (elem *)a->momentum + begin : NULL;
    const elem *grad = (const elem *)a->grad + begin, sign = o.maximize ? -1 : 1;
    const val lr = v_const(o.lr), decay = v_const(o.weight_decay), keep = v_const(o.momentum),
              take = v_const(1 - o.dampening);
    EACH_VECTOR(end - begin, {
        val p = v_load_some(parameter + i, left), g = v_load_some(grad + i, left) * sign;
        if (o.weight_decay != 0) g = v_fma(p, decay, g);
        if (momentum) {
            val velocity = a->first ? g : v_fma(g, take, v_load_some(momentum + i, left) * keep);
            v_store_some(momentum + i, velocity, left);
            g = o.nesterov ? v_fma(velocity, keep, g) : velocity;
        }
        v_store_some(parameter + i, v_fma(g, -lr, p), left);
    });
}

static void adam(const rush_adam_update_args *a, int64_t begin, int64_t end) {
    const rush_adam_options o = a->options;
    elem *parameter = (elem *)a->parameter + begin, *mean = (elem *)a->mean + begin,
         *square = (elem *)a->square + begin;
    elem *max_square = a->max_square ? (elem *)a->max_square + begin : NULL;
    const elem *grad = (const elem *)a->grad + begin, sign = o.maximize ? -1 : 1;
    const bool coupled = o.weight_decay != 0 && !o.decoupled_weight_decay;
    const val shrink = v_const(o.decoupled_weight_decay ? 1 - o.lr * o.weight_decay : 1),
              decay = v_const(o.weight_decay);
    const val take1 = v_const(1 - o.beta1), keep2 = v_const(o.beta2), take2 = v_const(1 - o.beta2);
    const val eps = v_const(o.eps), step = v_const(a->step_size), correction = v_const(1 / a->root_correction);
    EACH_VECTOR(end - begin, {
        val p = v_load_some(parameter + i, left) * shrink, g = v_load_some(grad + i, left) * sign;
        if (coupled) g = v_fma(p, decay, g);
        val m = v_load_some(mean + i, left), v = v_fma(g * take2, g, v_load_some(square + i, left) * keep2);
        m = v_fma(g - m, take1, m);
        v_store_some(mean + i, m, left);
        v_store_some(square + i, v, left);
        if (max_square) v_store_some(max_square + i, v = v_maximum(v, v_load_some(max_square + i, left)), left);
        v_store_some(parameter + i, p - step * m / v_fma(v_sqrt(v), correction, eps), left);
    });
}
