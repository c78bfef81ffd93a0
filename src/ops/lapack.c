// Finding LAPACK, calling it, and sharing out a batch of matrices.
#include "ops/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/pool.h"
#include "ops/moves.h"

// ---- Loading

#define FOUR const void *, const void *, const void *, const void *
typedef void routine(FOUR, FOUR, FOUR, FOUR, FOUR);

static const char *const names[RUSH_ROUTINES][2] = {
    [RUSH_POTRF] = {"potrf", "potrf"}, [RUSH_GETRF] = {"getrf", "getrf"}, [RUSH_TRSM] = {"trsm", "trsm"},
    [RUSH_GEQRF] = {"geqrf", "geqrf"}, [RUSH_ORGQR] = {"orgqr", "ungqr"}, [RUSH_SYEVD] = {"syevd", "heevd"},
    [RUSH_GEEV] = {"geev", "geev"},    [RUSH_GESDD] = {"gesdd", "gesdd"},
};
static const char letters[] = "sdcz";
_Static_assert(RUSH_COMPLEX128 == RUSH_FLOAT32 + 3, "the letters follow the dtypes");

static routine *routines[RUSH_ROUTINES][4];
static void (*set_threads)(int count);  // OpenBLAS has a pool of its own
static atomic_bool loaded;

bool (*rush_locate_lapack)(char *path, size_t size);

static bool find_routines(void *library, const char *prefix) {
    char name[64];
    for (int r = 0; r < RUSH_ROUTINES; r++) {
        for (int type = 0; type < 4; type++) {
            snprintf(name, sizeof name, "%s%c%s_", prefix, letters[type], names[r][type / 2]);
            if (!(routines[r][type] = (routine *)dlsym(library, name))) return false;
        }
    }
    snprintf(name, sizeof name, "%sopenblas_set_num_threads", prefix);
    set_threads = (void (*)(int))dlsym(library, name);
    return true;
}

static bool try_library(const char *path) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    void *library = loaded ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library && (find_routines(library, "scipy_") || find_routines(library, ""))) loaded = true;
    else if (library) dlclose(library);
    pthread_mutex_unlock(&mutex);
    return loaded;
}

static bool load(void) {
    static const char *const usual[] = {"libopenblas.so.0", "liblapack.so.3", "liblapack.so",
                                        "/System/Library/Frameworks/Accelerate.framework/Accelerate"};
    const char *chosen = getenv("RUSHLIGHT_LAPACK");
    if (chosen && *chosen)
        return RUSH_REQUIRE(try_library(chosen), "RUSHLIGHT_LAPACK is '%s', which can't be loaded as a LAPACK library",
                            chosen);
    char path[4096];
    bool found = rush_locate_lapack && rush_locate_lapack(path, sizeof path) && try_library(path);
    for (int i = 0; !found && !rush_pending() && i < RUSH_LENGTH(usual); i++) found = try_library(usual[i]);
    return RUSH_REQUIRE(found,
                        "LAPACK was not found; run `pip install scipy-openblas32`, install the system's OpenBLAS or "
                        "liblapack3, or set RUSHLIGHT_LAPACK to the library's path");
}

bool rush_require_lapack(const rush_tensor *t) {
    return RUSH_REQUIRE(t->shape[t->ndim - 2] * t->shape[t->ndim - 1] <= INT32_MAX,
                        "matrices of shape %s are too large for LAPACK's 32-bit indices", RUSH_SHAPE(t)) &&
           (loaded || load());
}

// ---- Calling

// A routine ignores the arguments past its own, so one prototype serves them all.
void rush_call_lapack(rush_routine which, rush_dtype dtype, const void **a) {
    for (int i = 0; i < RUSH_LAPACK_ARGUMENTS; i++) a[i] = a[i] ? a[i] : (const void *)(uintptr_t)1;
    routines[which][dtype - RUSH_FLOAT32](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
                                          a[12], a[13], a[14], a[15], a[16], a[17], a[18], a[19]);
}

void rush_solve_triangular_system(rush_dtype dtype, const rush_triangular_system *s, bool conjugated) {
    if (rush_is_small(dtype, s->n)) {
        rush_kernels(dtype)->solve_triangular(s);
        return;
    }
    static const float single_one[2] = {1};
    static const double double_one[2] = {1};
    bool transposed = conjugated || s->t.row_stride != 1;
    int n = (int)s->n, columns = (int)s->columns,
        stride = (int)rush_larger(transposed ? s->t.row_stride : s->t.column_stride, n);
    RUSH_LAPACK(RUSH_TRSM, dtype, "L", s->upper != transposed ? "U" : "L",
                conjugated   ? "C"
                : transposed ? "T"
                             : "N",
                s->unit_diagonal ? "U" : "N", &n, &columns,
                rush_real_dtype(dtype) == RUSH_FLOAT32 ? (const void *)single_one : double_one, s->t.data, &stride,
                s->b, &n);
}

// ---- Batches

typedef struct {
    void (*solve)(const rush_problem *p);
    rush_problem first;
    const int64_t *offsets[RUSH_PROBLEM_OPERANDS];
    int64_t sizes[RUSH_PROBLEM_OPERANDS], count, per_item;
    int operands;
} batch;

static void solve_some(const void *context, int64_t begin, int64_t end, void *scratch) {
    const batch *b = context;
    rush_problem p = b->first;
    p.work = scratch;
    for (int64_t i = begin * b->per_item; i < end * b->per_item; i++) {
        for (int k = 0; k < b->operands && b->count > 1; k++)
            p.data[k] = (char *)b->first.data[k] + b->offsets[k][i] * b->sizes[k];
        b->solve(&p);
    }
}

// Our pool shares out whole matrices. OpenBLAS's threads wait for each other at every step, so they get only a few
// large matrices, one at a time.
static bool leaves_threads_to_lapack(int64_t count, double cost) {
    static atomic_int current;
    if (!loaded || !set_threads) return false;
    int threads = count < rush_num_threads() && cost >= 384.0 * 384 * 384 ? rush_num_threads() : 1;
    if (atomic_exchange(&current, threads) != threads) set_threads(threads);
    return threads > 1;
}

void rush_solve_each(void (*solve)(const rush_problem *p), const void *context, rush_list operands, unsigned written,
                     size_t work_bytes) {
    if (rush_pending()) return;
    const rush_tensor *a = operands.items[0];
    rush_ints shape = {a->shape, a->ndim - 2};
    int64_t m = a->shape[a->ndim - 2], n = a->shape[a->ndim - 1];
    batch b = {solve,
               {a->dtype, (int)m, (int)n, context},
               .count = rush_product(shape.items, shape.count),
               .operands = operands.count};
    for (int k = 0; k < operands.count; k++) {
        rush_tensor *t = operands.items[k];
        b.first.data[k] = written >> k & 1 ? rush_write(t) : (void *)rush_read(t);
        b.sizes[k] = rush_element_size(t);
        if (b.count > 1) b.offsets[k] = rush_offsets_of(shape, t->strides);
    }
    double cost = (double)m * (double)n * (double)(rush_smaller(m, n) + 8) + 50;
    b.per_item = leaves_threads_to_lapack(b.count, cost) ? b.count : 1;
    if (b.count) rush_parallel(b.count / b.per_item, (int64_t)fmin(cost, 0x1p60), work_bytes, solve_some, &b);
}
