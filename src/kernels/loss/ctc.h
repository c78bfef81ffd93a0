// Connectionist temporal classification (Graves and others, 2006), in logarithms, with a state in each lane.
// The states are the labels with a blank before, between and after them.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t steps, batch, classes, longest, blank;
    int64_t pitch;  // room for the states and two more, in whole vectors
    const int64_t *targets, *input_lengths, *target_lengths;
    const void *log_probs;
    void *losses, *grad;
} rush_ctc_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector_math.h"

// One sample, read forwards or backwards in both time and labels.
typedef struct {
    int64_t steps, states, step_stride, label_stride, blank;
    const elem *log_probs;
    const int64_t *labels;
} ctc_walk;

static ctc_walk ctc_walk_of(const rush_ctc_args *a, int64_t sample, bool backwards) {
    int64_t steps = a->input_lengths[sample], count = a->target_lengths[sample], sign = backwards ? -1 : 1;
    const elem *first =
        (const elem *)a->log_probs + ((backwards && steps ? steps - 1 : 0) * a->batch + sample) * a->classes;
    return (ctc_walk){.steps = steps,
                      .states = 2 * count + 1,
                      .step_stride = sign * a->batch * a->classes,
                      .label_stride = sign,
                      .blank = a->blank,
                      .log_probs = first,
                      .labels = a->targets + sample * a->longest + (backwards && count ? count - 1 : 0)};
}
static int64_t ctc_label(const ctc_walk *w, int64_t state) {
    return state % 2 ? w->labels[state / 2 * w->label_stride] : w->blank;
}

VECTOR val log_sum_of_three(val a, val b, val c) {
    val top = v_at_least(v_at_least(a, b), c);
    top = v_select(v_eq(top, v_const(-INFINITY)), v_const(0), top);
    return top + v_log(v_exp(a - top) + v_exp(b - top) + v_exp(c - top));
}

// rows[t * pitch + s] is the log probability of arriving at state s for step t, before that step's own factor.
// Returns the log probability of all the labels. `spare` holds two rows.
static elem ctc_arrivals(const ctc_walk *w, elem *rows, elem *spare, int64_t pitch) {
    elem *after = spare + 2, *skips = spare + pitch;
    for (int64_t s = -2; s < pitch - 2; s++) after[s] = s ? -INFINITY : 0;
    for (int64_t s = 0; s < pitch; s++)
        skips[s] = s % 2 && s > 1 && s < w->states && ctc_label(w, s) != ctc_label(w, s - 2) ? 0 : -INFINITY;
    for (int64_t t = 0; t < w->steps; t++, rows += pitch) {
        for (int64_t s = 0; s < w->states; s += LANES)
            v_store(rows + s, log_sum_of_three(v_load(after + s), v_load(after + s - 1),
                                               v_load(after + s - 2) + v_load(skips + s)));
        for (int64_t s = 0; s < w->states; s++) after[s] = rows[s] + w->log_probs[t * w->step_stride + ctc_label(w, s)];
    }
    return log_sum_of_three(v_const(after[w->states - 1]), v_const(after[w->states - 2]), v_const(-INFINITY))[0];
}

// Scratch: 2 steps + 2 rows of `pitch`.
static void ctc(const rush_ctc_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t sample = begin; sample < end; sample++) {
        const ctc_walk w = ctc_walk_of(a, sample, false);
        ((elem *)a->losses)[sample] = 0 - ctc_arrivals(&w, (elem *)scratch + 2 * a->pitch, scratch, a->pitch);
    }
}
RUSH_KERNEL(ctc, FLOATS);  // an item is a sample

// Reads the gradient from `losses`. As in PyTorch, the result is the gradient for logits that log_softmax made
// log_probs from: the probabilities less the posterior of each class.
static void ctc_backward(const rush_ctc_args *a, int64_t begin, int64_t end, void *scratch) {
    elem *ahead = (elem *)scratch + 2 * a->pitch, *behind = ahead + a->steps * a->pitch;
    for (int64_t sample = begin; sample < end; sample++) {
        const ctc_walk w = ctc_walk_of(a, sample, false), back = ctc_walk_of(a, sample, true);
        const elem total = ctc_arrivals(&w, ahead, scratch, a->pitch), factor = ((const elem *)a->losses)[sample];
        ctc_arrivals(&back, behind, scratch, a->pitch);
        for (int64_t t = 0; t < a->steps; t++) {
            elem *grad = (elem *)a->grad + (t * a->batch + sample) * a->classes, *posterior = ahead + t * a->pitch;
            if (t >= w.steps || factor == 0) {
                memset(grad, 0, a->classes * sizeof(elem));
                continue;
            }
            const elem *log_probs = w.log_probs + t * w.step_stride,
                       *rest = behind + (w.steps - 1 - t) * a->pitch + w.states - 1;
            for (int64_t s = 0; s < w.states; s++) posterior[s] += rest[-s] + log_probs[ctc_label(&w, s)] - total;
            EACH_VECTOR(w.states, v_store_some(posterior + i, v_exp(v_load_some(posterior + i, left)) * factor, left));
            EACH_VECTOR(a->classes, v_store_some(grad + i, v_exp(v_load_some(log_probs + i, left)) * factor, left));
            for (int64_t s = 0; s < w.states; s++) grad[ctc_label(&w, s)] -= posterior[s];
        }
    }
}
RUSH_KERNEL(ctc_backward, FLOATS);  // an item is a sample
#endif
