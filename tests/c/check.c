// The test harness; see check.h.
#include "check.h"

#include <stdarg.h>

static struct test {
    const char *name;
    void (*run)(void);
    bool on_each_isa;
} tests[64];
static int count;
static atomic_int failures;

void register_test(const char *name, void (*run)(void), bool on_each_isa) {
    assert(count < RUSH_LENGTH(tests));
    tests[count++] = (struct test){name, run, on_each_isa};
}

bool fail(const char *file, int line, const char *format, ...) {
    if (failures++ >= 40) return false;
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    printf("%s%s\n", rush_failed() ? "; pending: " : "", rush_take_error().message);
    va_end(arguments);
    return false;
}

bool check_error(const char *file, int line, rush_error_kind kind, const char *fragment) {
    rush_error error = rush_take_error();
    return (error.kind == kind && strstr(error.message, fragment)) ||
           fail(file, line, "wanted error %d with '%s', got %d: %s", kind, fragment, error.kind, error.message);
}

double difference(rush_tensor *actual, rush_tensor *expected) {
    if (!actual || !expected || !rush_same_shape(actual, expected)) return INFINITY;
    const double *a = doubles_of(actual), *b = doubles_of(expected);
    double worst = rush_failed() ? INFINITY : 0;
    for (int64_t i = 0; i < actual->numel && !rush_failed(); i++) {
        if (a[i] == b[i] || (isnan(a[i]) && isnan(b[i]))) continue;
        double gap = fabs(a[i] - b[i]) / fmax(1, fabs(b[i]));
        worst = isnan(gap) ? INFINITY : fmax(worst, gap);
    }
    return worst;
}

bool check_close(const char *file, int line, rush_tensor *actual, rush_tensor *expected, double tolerance) {
    double gap = difference(actual, expected);
    return gap <= tolerance || fail(file, line, "off by %g:\n%s\nnot\n%s", gap, rush_repr(actual), rush_repr(expected));
}

static bool run(const struct test *test) {
    int before = failures;
    int64_t live = rush_live_blocks;
    rush_manual_seed(0);
    rush_scope scope = rush_enter();
    test->run();
    CHECK_THAT(rush_leave(scope), "%s left an error", test->name);
    CHECK_THAT(rush_live_blocks == live, "%s leaked %" PRId64 " blocks", test->name, rush_live_blocks - live);
    printf("%s %s (%s)\n", failures == before ? "ok    " : "FAILED", test->name, rush_isa());
    fflush(stdout);
    return failures == before;
}

int main(int argc, char **argv) {
    static const char *const isas[] = {"scalar", "neon", "avx2", "avx512"};
    const char *usual = rush_isa();
    int tally[2] = {0, 0};
    rush_set_num_threads(3);  // more than one, and no divisor of the usual sizes
    for (const struct test *test = tests; test < tests + count; test++) {
        if (argc > 1 && !strstr(test->name, argv[1])) continue;
        for (int i = 0; i < RUSH_LENGTH(isas); i++) {
            if ((test->on_each_isa || strcmp(isas[i], usual) == 0) && rush_use_isa(isas[i])) tally[run(test)]++;
        }
    }
    printf("%d passed, %d failed\n", tally[true], tally[false]);
    return tally[false] || !tally[true];
}
