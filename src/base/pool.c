// The thread pool.
//
// A job is cut into a few chunks per thread. Each thread starts on its own share, so from one op to the next
// the same rows stay in the same core's cache, and then takes what the others have not reached. The caller is
// thread 0. It waits only for workers that joined the job while it was open, so a worker that is asleep or
// descheduled delays nothing. Jobs that run together are one such job, with a thread's shares one after another.
// The pool serves one caller at a time; a second does its work alone.
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

enum { MAX_THREADS = 256, CHUNKS_PER_THREAD = 4, BUSY_SPINS = 512 };
#define AWAKE_NANOSECONDS 1000000  // an idle worker sleeps after this long
#define LONG_JOB_GRAINS 64         // from this size on, the host's other threads may run meanwhile

// pool.state: the job's serial number above, then whether it is open, then how many workers are in it.
#define SERIAL ((uint64_t)1 << 32)
#define OPEN ((uint64_t)1 << 31)
#define MEMBERS (OPEN - 1)

typedef struct {
    rush_task *task;
    const void *context;
    int64_t count;
    int threads, chunks;  // chunks per thread
} job;

// Jobs that run together, with the most threads and scratch that any needs.
typedef struct {
    char *scratch;
    size_t scratch_bytes;
    int threads, count;
    job jobs[RUSH_MOST_TOGETHER];
} batch;

static struct {
    _Alignas(64) _Atomic uint64_t state;
    batch batch;
    _Alignas(64) atomic_flag in_use;
    atomic_int wanted, lent, sleepers;
    int workers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    struct {
        _Alignas(64) atomic_int next;
    } shares[MAX_THREADS];
} pool = {.in_use = ATOMIC_FLAG_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static int usable_threads(void) { return (int)rush_larger(rush_num_threads() - pool.lent, 1); }

void rush_lend_cpu(bool lent) { pool.lent = lent; }

// Spins at first, then lets whoever else wants this core have it.
static void relax(int round) {
    if (round >= BUSY_SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static int64_t boundary(const job *j, int chunk) {
    int64_t total = j->threads * j->chunks;
    return j->count / total * chunk + j->count % total * chunk / total;
}

static void take_share(const batch *b, int owner, void *scratch) {
    atomic_int *next = &pool.shares[owner].next;
    int first = 0, taken = -1;  // chunks are numbered through all the jobs that the owner has a share of
    for (const job *j = b->jobs; j < b->jobs + b->count; j++) {
        if (owner >= j->threads) continue;
        const int end = first + j->chunks;
        while (taken < end) {
            if (taken >= first) {
                int chunk = owner * j->chunks + taken - first;
                j->task(j->context, boundary(j, chunk), boundary(j, chunk + 1), scratch);
            }
            if (atomic_load_explicit(next, memory_order_relaxed) >= end) {
                taken = -1;
                break;
            }
            taken = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
        }
        first = end;
    }
}

static void take_chunks(const batch *b, int me) {
    void *scratch = b->scratch ? b->scratch + me * b->scratch_bytes : NULL;
    for (int turn = 0; turn < b->threads; turn++) take_share(b, (me + turn) % b->threads, scratch);
}

// Returns the state once its serial number is not `seen`. A worker that has been getting no share sleeps at once.
static uint64_t await_job(uint64_t seen, bool stay_awake) {
    int64_t deadline = 0;
    for (int round = 0; stay_awake; round++) {
        uint64_t state = atomic_load_explicit(&pool.state, memory_order_relaxed);
        if (state / SERIAL != seen) return state;
        relax(round);
        if (round == BUSY_SPINS) deadline = nanoseconds() + AWAKE_NANOSECONDS;
        stay_awake = round <= BUSY_SPINS || nanoseconds() < deadline;
    }
    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    while (pool.state / SERIAL == seen) pthread_cond_wait(&pool.wake, &pool.mutex);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
    return pool.state;
}

static void *work(void *argument) {
    int me = (int)(intptr_t)argument;
    for (uint64_t seen = 0;;) {
        uint64_t state = await_job(seen, me < usable_threads());
        while (state & OPEN && !atomic_compare_exchange_weak(&pool.state, &state, state + 1)) continue;
        seen = state / SERIAL;
        if (!(state & OPEN)) continue;
        if (me < pool.batch.threads) take_chunks(&pool.batch, me);
        atomic_fetch_sub_explicit(&pool.state, 1, memory_order_release);
    }
    return NULL;
}

// A worker that can't be started is no error: the others take its share. Workers never handle signals.
static void start_workers(int count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.workers < count) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, (void *)(intptr_t)++pool.workers) == 0) pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// The child of a fork has only the forking thread, which was outside any job.
static void forget_workers(void) {
    pool.state = 0;
    pool.workers = 0;
    pool.lent = pool.sleepers = 0;
    atomic_flag_clear(&pool.in_use);
    pthread_mutex_init(&pool.mutex, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

static void share_out(const batch *b) {
    if (pool.workers < b->threads - 1) start_workers(b->threads - 1);
    memcpy(&pool.batch, b, offsetof(batch, jobs) + b->count * sizeof(job));
    for (int i = 0; i < b->threads; i++) atomic_store_explicit(&pool.shares[i].next, 0, memory_order_relaxed);
    pool.state += SERIAL + OPEN;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.mutex);
        pthread_mutex_unlock(&pool.mutex);
        pthread_cond_broadcast(&pool.wake);
    }
    take_chunks(b, 0);
    pool.state -= OPEN;
    for (int round = 0; atomic_load_explicit(&pool.state, memory_order_acquire) & MEMBERS; round++) relax(round);
}

static void run_batch(batch *b, double grains) {
    if (b->scratch_bytes && !(b->scratch = rush_alloc(b->threads * b->scratch_bytes))) return;
    void *paused = grains >= LONG_JOB_GRAINS && rush_host.pause ? rush_host.pause() : NULL;
    if (b->threads > 1 && !atomic_flag_test_and_set_explicit(&pool.in_use, memory_order_acquire)) {
        share_out(b);
        atomic_flag_clear_explicit(&pool.in_use, memory_order_release);
    } else {
        for (const job *j = b->jobs; j < b->jobs + b->count; j++) j->task(j->context, 0, j->count, b->scratch);
    }
    if (paused) rush_host.resume(paused);
    if (b->scratch) rush_free(b->scratch, b->threads * b->scratch_bytes);
}

static void start_batch(batch *b) { b->scratch = NULL, b->scratch_bytes = 0, b->threads = 1, b->count = 0; }

// Returns its size in grains.
static double add_job(batch *b, int64_t count, int64_t cost, size_t scratch_bytes, rush_task *task,
                      const void *context) {
    double grains = (double)count * (double)cost / RUSH_GRAIN;
    job j = {task, context, count, 1, 1};
    if (grains >= 2) {
        int64_t pieces = grains < (double)count ? (int64_t)grains : count;
        j.threads = (int)rush_smaller(usable_threads(), pieces);
        j.chunks = (int)rush_smaller(CHUNKS_PER_THREAD, pieces / j.threads);
    }
    // Jobs that can't be cut go last, for whichever thread is done first.
    int at = b->count++;
    for (; j.threads > 1 && at && b->jobs[at - 1].threads == 1; at--) b->jobs[at] = b->jobs[at - 1];
    b->jobs[at] = j, b->threads = (int)rush_larger(b->threads, j.threads);
    b->scratch_bytes = rush_larger(b->scratch_bytes, rush_round_up(scratch_bytes, 2048));
    return grains;
}

// ---- Steps that run together. A step that hands in a job waits inside rush_parallel, with its context alive on the
// stack, and the next step starts from there. After the last, all the jobs run and the steps return in turn.

struct rush_gathering {
    rush_step_function *step;
    const void *context;
    int next, count;
    double grains;
    batch batch;
};

static void gather_rest(struct rush_gathering *g) {
    const char *op_name = rush_thread.op_name;
    while (g->next < g->count && !rush_pending()) rush_thread.gathering = g, g->step(g->context, g->next++);
    rush_thread.gathering = NULL, rush_thread.op_name = op_name;
    batch *b = &g->batch;
    if (!b->count || rush_pending()) return;
    b->threads = (int)rush_larger(b->threads, rush_smaller(usable_threads(), (int64_t)fmin(g->grains / 2, b->count)));
    run_batch(b, g->grains);
    b->count = 0;
}

void rush_run_together(int count, rush_step_function *step, const void *context) {
    assert(count <= RUSH_MOST_TOGETHER && !rush_thread.gathering);
    struct rush_gathering g;
    g.step = step, g.context = context, g.next = 0, g.count = count, g.grains = 0;
    start_batch(&g.batch);
    gather_rest(&g);
}

void rush_parallel(int64_t count, int64_t cost, size_t scratch_bytes, rush_task *task, const void *context) {
    if (count <= 0 || rush_pending()) return;
    struct rush_gathering *g = rush_thread.gathering;
    if (RUSH_UNLIKELY(g)) {
        g->grains += add_job(&g->batch, count, cost, scratch_bytes, task, context);
        gather_rest(g);
        return;
    }
    batch alone;
    start_batch(&alone);
    run_batch(&alone, add_job(&alone, count, cost, scratch_bytes, task, context));
}

int rush_num_threads(void) {
    int count = atomic_load_explicit(&pool.wanted, memory_order_relaxed);
    if (!count) pool.wanted = count = (int)rush_smaller(rush_available_cpus(), MAX_THREADS);
    return count;
}

void rush_set_num_threads(int count) {
    if (RUSH_REQUIRE(count > 0, "set_num_threads: the count must be positive, not %d", count))
        pool.wanted = (int)rush_smaller(count, MAX_THREADS);
}
