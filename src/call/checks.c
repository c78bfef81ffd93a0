// A sweep with no branch clears nearly every call. Only after an alarm is the bad value looked for.
#include "call/checks.h"

#include "tensor/launch.h"
#include "tensor/pieces.h"

static bool raises_alarm(const rush_kernel *kernel, rush_dtype dtype, const void *values, int64_t count,
                         rush_bounds bounds) {
    _Atomic bool alarm = false;
    const rush_check_args a = {.values = values, .bounds = bounds, .alarm = &alarm};
    rush_launch(kernel, dtype, &a, (rush_work){.items = count, .cost = count >= 2 * RUSH_GRAIN});
    return alarm;
}

typedef struct {
    rush_bounds bounds;
    int64_t *outlier;
} bounds_check;

static bool are_within(const void *data, int64_t count, void *context) {
    const bounds_check *check = context;
    const int64_t *values = data;
    if (!raises_alarm(&rush_kernel_check_bounds, RUSH_INT64, values, count, check->bounds)) return !rush_pending();
    for (int64_t i = 0; i < count; i++) {
        *check->outlier = values[i];
        if (!rush_is_within(check->bounds, values[i])) return false;
    }
    return true;
}

bool rush_all_within(rush_tensor *t, rush_bounds bounds, int64_t *outlier) {
    *outlier = 0;
    return rush_visit_runs(t, RUSH_INT64, are_within, &(bounds_check){.bounds = bounds, .outlier = outlier});
}

typedef struct {
    const char *name;
    rush_dtype dtype;
} probability_check;

static bool are_probabilities(const void *data, int64_t count, void *context) {
    const probability_check *check = context;
    if (!raises_alarm(&rush_kernel_check_probabilities, check->dtype, data, count, (rush_bounds){0}))
        return !rush_pending();
    for (int64_t i = 0; i < count; i++) {
        const double p = check->dtype == RUSH_FLOAT32 ? ((const float *)data)[i] : ((const double *)data)[i];
        if (!RUSH_REQUIRE(p >= 0 && p <= 1, "all elements of %s must be between 0 and 1, but one is %g", check->name,
                          p))
            return false;
    }
    return true;
}

bool rush_require_probabilities(const char *name, rush_tensor *t) {
    if (!t) return false;
    probability_check check = {.name = name,
                               .dtype = rush_dtypes[t->dtype].compute == RUSH_FLOAT32 ? RUSH_FLOAT32 : RUSH_FLOAT64};
    return rush_visit_runs(t, check.dtype, are_probabilities, &check);
}
