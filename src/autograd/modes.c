// The grad modes: plain state of the calling thread.
#include "base/base.h"

bool rush_is_grad_enabled(void) { return !rush_thread.no_grad; }
bool rush_is_inference_mode(void) { return rush_thread.inference; }

bool rush_set_grad_enabled(bool enabled) {
    bool before = !rush_thread.no_grad;
    rush_thread.no_grad = !enabled;
    return before;
}

bool rush_set_anomaly_mode(bool enabled) {
    bool before = rush_thread.anomaly;
    rush_thread.anomaly = enabled;
    return before;
}

bool rush_set_inference_mode(bool enabled) {
    bool before = rush_thread.inference;
    rush_thread.inference = enabled;
    return before;
}
