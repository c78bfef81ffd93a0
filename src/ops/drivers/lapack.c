// Finding LAPACK, calling it, and sharing out a batch of matrices.
#include "ops/drivers/lapack.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/platform/process.h"
#include "base/platform/threads.h"
#include "base/pool.h"
#include "ops/drivers/indexed_blocks.h"

// ---- Loading

#define FOUR const void *, const void *, const void *, const void *
typedef void routine(FOUR, FOUR, FOUR, FOUR, FOUR);

static const char *const names[RUSH_ROUTINES][2] = {
    [RUSH_POTRF] = {"potrf", "potrf"}, [RUSH_GETRF] = {"getrf", "getrf"}, [RUSH_TRSM] = {"trsm", "trsm"},
    [RUSH_GEQRF] = {"geqrf", "geqrf"}, [RUSH_ORGQR] = {"orgqr", "ungqr"}, [RUSH_SYEVD] = {"syevd", "heevd"},
    [RUSH_GEEV] = {"geev", "geev"},    [RUSH_GESDD] = {"gesdd", "gesdd"}, [RUSH_SYTRF] = {"sytrf", "sytrf"},
    [RUSH_SYTRS] = {"sytrs", "sytrs"}, [RUSH_HETRF] = {"sytrf", "hetrf"}, [RUSH_HETRS] = {"sytrs", "hetrs"},
};
static const char letters[] = "sdcz";
_Static_assert(RUSH_COMPLEX128 == RUSH_FLOAT32 + 3, "the letters follow the dtypes");

static routine *routines[RUSH_ROUTINES][4];
static void (*set_threads)(int count);  // OpenBLAS has a pool of its own
static int (*get_threads)(void);
static atomic_bool loaded;
static rush_mutex mutex = RUSH_MUTEX_INIT;

static void lock(void) { rush_lock_mutex(&mutex); }
static void unlock(void) { rush_unlock_mutex(&mutex); }
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(lock, unlock, unlock); }

bool (*rush_locate_lapack)(char *path, size_t size);

static bool find_routines(void *library, const char *prefix) {
    char name[64];
    for (int r = 0; r < RUSH_ROUTINES; r++) {
        for (int type = 0; type < 4; type++) {
            snprintf(name, sizeof name, "%s%c%s_", prefix, letters[type], names[r][type / 2]);
            if (!(routines[r][type] = (routine *)rush_find_symbol(library, name))) return false;
        }
    }
    snprintf(name, sizeof name, "%sopenblas_set_num_threads", prefix);
    set_threads = (void (*)(int))rush_find_symbol(library, name);
    snprintf(name, sizeof name, "%sopenblas_get_num_threads", prefix);
    get_threads = (int (*)(void))rush_find_symbol(library, name);
    return true;
}

// Builds with 64-bit integers may have the same symbols. An empty problem shows how wide the status is.
static bool has_wide_integers(void) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a small int64_t also reads as an int32_t");
    int64_t order = 0, stride = 1, status = -1;
    double matrix = 0;
    RUSH_LAPACK(RUSH_POTRF, RUSH_FLOAT64, "L", &order, &matrix, &stride, &status);
    return status == 0;
}

// Sets *wide if the library was passed over for its integers.
static bool try_library(const char *path, bool *wide) {
    lock();
    void *library = loaded ? NULL : rush_open_library(path);
    if (library && (find_routines(library, "scipy_") || find_routines(library, ""))) {
        loaded = !has_wide_integers();
        *wide |= !loaded;
    } else if (library) {
        *wide |= rush_find_symbol(library, "scipy_dpotrf_64_") || rush_find_symbol(library, "dpotrf_64_");
    }
    if (library && !loaded) rush_close_library(library);
    unlock();
    return loaded;
}

static bool load(void) {
    const char *chosen = getenv("RUSHLIGHT_LAPACK");
    bool wide = false;
    if (chosen && *chosen)
        return try_library(chosen, &wide) || RUSH_REQUIRE(false, "RUSHLIGHT_LAPACK is '%s', which %s", chosen,
                                                          wide ? "has 64-bit integers; name a LAPACK with 32-bit ones"
                                                               : "can't be loaded as a LAPACK library");
    char path[4096];
    bool found = rush_locate_lapack && rush_locate_lapack(path, sizeof path) && try_library(path, &wide);
    for (int i = 0; !found && !rush_pending() && rush_system_lapacks[i]; i++)
        found = try_library(rush_system_lapacks[i], &wide);
    return RUSH_REQUIRE(found,
                        "%s; run `pip install scipy-openblas32`, install the system's OpenBLAS or "
                        "liblapack3, or set RUSHLIGHT_LAPACK to the library's path",
                        wide ? "the LAPACK that was found has 64-bit integers" : "LAPACK was not found");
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
    int64_t sizes[RUSH_PROBLEM_OPERANDS], count;
    int operands;
} batch;

static void solve_some(const void *context, int64_t begin, int64_t end, void *scratch) {
    const batch *b = context;
    rush_problem p = b->first;
    p.work = scratch;
    for (int64_t i = begin; i < end; i++) {
        for (int k = 0; k < b->operands && b->count > 1; k++)
            p.data[k] = (char *)b->first.data[k] + b->offsets[k][i] * b->sizes[k];
        b->solve(&p);
    }
}

// OpenBLAS has one count of threads for the whole process, so its other users get theirs back after our last call.
static struct {
    int calls, theirs;
} borrowed;

static void borrow_threads(int count) {
    lock();
    const int current = get_threads();
    if (!borrowed.calls++) borrowed.theirs = current;
    if (count < current || borrowed.calls == 1) set_threads(count);  // a call that wants one thread has a small stack
    unlock();
}

static void return_threads(void) {
    lock();
    if (!--borrowed.calls) set_threads(borrowed.theirs);
    unlock();
}

static void *solve_all(void *context) {
    const batch *b = context;
    solve_some(b, 0, b->count, b->first.work);
    return NULL;
}

// OpenBLAS's threaded LU recurses, with half a megabyte of stack for each level. The caller's thread may have 2 MB.
static void solve_on_a_deep_stack(batch *b) {
    rush_thread_handle thread;
    const bool started = rush_start_thread(&thread, solve_all, b, 64 << 20);
    if (RUSH_CHECK(started, RUSH_OUT_OF_MEMORY, "can't start a thread for LAPACK")) rush_join_thread(thread);
}

void rush_solve_each(void (*solve)(const rush_problem *p), const void *context, rush_list operands, unsigned written,
                     size_t work_bytes) {
    if (rush_pending()) return;
    const rush_tensor *a = operands.items[0];
    rush_ints shape = {a->shape, a->ndim - 2};
    int64_t m = a->shape[a->ndim - 2], n = a->shape[a->ndim - 1];
    batch b = {.solve = solve,
               .first = {.dtype = a->dtype, .m = (int)m, .n = (int)n, .context = context},
               .count = rush_product(shape.items, shape.count),
               .operands = operands.count};
    for (int k = 0; k < operands.count; k++) {
        rush_tensor *t = operands.items[k];
        b.first.data[k] = written >> k & 1 ? rush_write(t) : (void *)rush_read(t);
        b.sizes[k] = rush_element_size(t);
        if (b.count > 1) b.offsets[k] = rush_offsets_of(shape, t->strides);
    }
    double cost = (double)m * (double)n * (double)(rush_smaller(m, n) + 8) + 50;
    // Our pool shares out whole matrices. OpenBLAS's threads wait for each other at every step, so they get only a
    // few large matrices, one at a time.
    const bool has_pool = loaded && set_threads && get_threads;
    const int threads = has_pool && b.count < rush_num_threads() && cost >= 384.0 * 384 * 384 ? rush_num_threads() : 1;
    if (threads > 1) b.first.work = rush_scratch(work_bytes, 1);
    if (!b.count || rush_pending()) return;
    if (has_pool) borrow_threads(threads);
    if (threads > 1) solve_on_a_deep_stack(&b);
    else rush_parallel(b.count, (int64_t)fmin(cost, 0x1p60), work_bytes, solve_some, &b);
    if (has_pool) return_threads();
}
