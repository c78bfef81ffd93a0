// What page.js calls. fit.c and fit.h are emitted by serve.py.
#include "fit.h"

#define EXPORT(name) __attribute__((export_name(name)))

static float points[FIT_MAX_POINTS][2];
static char workspace[FIT_WORKSPACE_BYTES];
static float mean_loss;

EXPORT("points") float *address_of_points(void) { return points[0]; }
EXPORT("mostPoints") int most_points(void) { return FIT_MAX_POINTS; }
EXPORT("curve") const float *address_of_curve(void) { return fit_state_curve; }
EXPORT("curveLength") int curve_length(void) { return sizeof fit_state_curve / sizeof *fit_state_curve; }
EXPORT("meanLoss") float last_mean_loss(void) { return mean_loss; }
EXPORT("message") const char *message(int status) { return fit_message(status); }

// Takes some steps on the first `count` points, of which the last also plots the curve. Returns a status.
EXPORT("train") int train(int count, int steps, double learning_rate) {
    fit_learning_rate = learning_rate;
    mean_loss = 0;
    for (int step = 1; step <= steps; step++) {
        const uint8_t plots = step == steps;
        float loss;
        const int status = fit_train(count, points[0], &plots, &loss, workspace);
        if (status) return status;
        mean_loss += loss / steps;
    }
    return 0;
}
