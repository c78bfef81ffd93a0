// The test harness; see check.h.
#include "check.h"

#include <errno.h>
#include <stdarg.h>

#include "base/platform/process.h"
#include "op_cases.h"

static struct test {
    const char *file, *name;
    void (*run)(void);
    bool on_each_isa;
} tests[512];
static int count;
static atomic_int failures;
static const char *unmet;  // what the running test requires in vain

void register_test(const char *file, const char *name, void (*run)(void), bool on_each_isa) {
    assert(count < RUSH_LENGTH(tests));
    tests[count++] = (struct test){.file = strrchr(file, '/'), .name = name, .run = run, .on_each_isa = on_each_isa};
}

bool is_met(bool condition, const char *what) {
    if (!condition) unmet = what;
    return condition;
}

static void *do_nothing(void *unused) { return NULL; }

bool has_threads(void) {
    rush_thread_handle thread;
    const bool started = rush_start_thread(&thread, do_nothing, NULL, 0);
    if (started) rush_join_thread(thread);
    return started || errno != ENOSYS;
}

void run_on_threads(int count, rush_thread_function *run, void *items, size_t item_size) {
    rush_thread_handle threads[8];
    int started = 0;
    assert(count <= RUSH_LENGTH(threads));
    while (started < count && CHECK(rush_start_thread(&threads[started], run, (char *)items + started * item_size, 0)))
        started++;
    while (started--) rush_join_thread(threads[started]);
}

const char *own_file_name(const char *suffix) {
    static uint64_t tag;
    static char name[128];
    if (!tag) tag = rush_entropy();
    snprintf(name, sizeof name, "test-%016" PRIx64 "%s", tag, suffix);
    return name;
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

enum { FAILED, PASSED, SKIPPED };

static int run(const struct test *test) {
    unmet = NULL;
    int before = failures;
    int64_t live = rush_live_blocks;
    rush_manual_seed(0);
    rush_scope scope = rush_enter();
    test->run();
    CHECK_THAT(rush_leave(scope), "%s left an error", test->name);
    CHECK_THAT(rush_live_blocks == live, "%s leaked %" PRId64 " blocks", test->name, rush_live_blocks - live);
    const int verdict = failures != before ? FAILED : unmet ? SKIPPED : PASSED;
    if (verdict == SKIPPED) printf("skip   %s, which needs %s\n", test->name, unmet);
    else printf("%s %s (%s)\n", verdict == PASSED ? "ok    " : "FAILED", test->name, rush_isa());
    fflush(stdout);
    return verdict;
}

static bool is_picked(const struct test *test, char **parts) {
    for (char **part = parts; *part; part++) {
        if (strstr(test->name, *part) || (test->file && strstr(test->file, *part))) return true;
    }
    return !*parts;
}

int main(int argc, char **argv) {
    static const char *const isas[] = {"scalar", "simd128", "neon", "avx2", "avx512"};
    const char *usual = rush_isa();
    int tally[3] = {0};
    rush_set_num_threads(3);  // more than one, and no divisor of the usual sizes
    if (getenv("RUSHLIGHT_TEST_OTHER_SYSTEM"))
        printf("%d of the ops' cases can't run here\n", drop_cases_that_cannot_run());
    for (const struct test *test = tests; test < tests + count; test++) {
        if (!is_picked(test, argv + 1)) continue;
        for (int i = 0; i < RUSH_LENGTH(isas); i++) {
            if ((test->on_each_isa || strcmp(isas[i], usual) == 0) && rush_use_isa(isas[i])) tally[run(test)]++;
        }
    }
    printf("%d passed, %d failed, %d skipped\n", tally[PASSED], tally[FAILED], tally[SKIPPED]);
    return tally[FAILED] || !tally[PASSED];
}
