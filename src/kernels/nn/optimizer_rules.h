// The optimizer updates, as the layers above see them. Their arithmetic is in optimizer_step.h.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    RUSH_SGD_RULE,
    RUSH_ADAM_RULE,
    RUSH_RMSPROP_RULE,
    RUSH_ADAGRAD_RULE,
    RUSH_ADADELTA_RULE,
    RUSH_ADAMAX_RULE,
    RUSH_RADAM_RULE,
    RUSH_NADAM_RULE,
    RUSH_RPROP_RULE,
    RUSH_UPDATE_RULES,
} rush_update_rule;

// A group's options are an array of doubles: data, which a plan reads anew each time it runs. A flag is 0 or 1, and
// an option that a rule lacks is 0.
enum {
    RUSH_NO_OPTION,  // always 0
    RUSH_LR,
    RUSH_MAXIMIZE,
    RUSH_WEIGHT_DECAY,
    RUSH_DECOUPLED,  // weight decay shrinks the parameter, and does not enter the gradient
    RUSH_EPS,
    RUSH_BETA1,  // how much of the mean of gradients is kept; Rprop's factor after a change of sign
    RUSH_BETA2,  // the same for squares; Rprop's factor while the sign holds
    RUSH_MOMENTUM,
    RUSH_DAMPENING,
    RUSH_NESTEROV,
    RUSH_VARIANT,  // amsgrad or centered
    RUSH_DECAY,    // of Adagrad's rate or NAdam's momentum
    RUSH_LEAST,    // where Adagrad's sum starts; Rprop's smallest step
    RUSH_MOST,
    RUSH_UPDATE_OPTIONS,
};

enum { RUSH_UPDATE_ARRAYS = 3 };

static inline double rush_nadam_momentum(const double *options, double step) {
    return options[RUSH_BETA1] * (1 - 0.5 * pow(0.96, step * options[RUSH_DECAY]));
}
