// The thread pool.
//
// A job is cut into a few chunks per thread. Each thread starts on its own share, so from one op to the next
// the same rows stay in the same core's cache, and then takes what the others have not reached. The caller is
// thread 0. It waits only for workers that joined the job while it was open, so a worker that is asleep or
// descheduled delays nothing. Jobs that run together are one such job, with a thread's shares one after another.
// The pool serves one caller at a time; a second does its work alone.
//
// Worker 1 also runs async calls. Meanwhile it is the caller of its own jobs,
// and whoever waits for it is their thread 0.
#include "base/jobs.h"

#include <stdlib.h>

#include "base/platform/threads.h"

enum { MAX_THREADS = 256, BUSY_SPINS = 512, RUNNER = 1, RUNNER_STACK = 8 << 20 };
#define AWAKE_NANOSECONDS 1000000  // an idle worker sleeps after this long

// pool.state: the job's serial number above, then whether it is open, then how many workers are in it.
#define SERIAL ((uint64_t)1 << 32)
#define OPEN ((uint64_t)1 << 31)
#define MEMBERS (OPEN - 1)

enum { NO_ASYNC_CALL, BEING_OFFERED, OFFERED, TAKEN, FINISHED };

static struct {
    _Alignas(64) _Atomic uint64_t state;
    rush_jobs batch;
    _Alignas(64) atomic_int async_call_state;
    atomic_bool has_runner, runner_sleeps;
    rush_async_call *async_call;
    void *async_call_context;
    _Alignas(64) atomic_flag in_use;
    _Alignas(64) atomic_int wanted, lent, sleepers, workers, wakers_cpu;
    rush_mutex mutex;
    rush_condition wake;
    struct {
        _Alignas(64) atomic_int next;
    } shares[MAX_THREADS];
} pool = {.in_use = ATOMIC_FLAG_INIT, .mutex = RUSH_MUTEX_INIT, .wake = RUSH_CONDITION_INIT};

int rush_usable_threads(void) { return (int)rush_larger(rush_num_threads() - pool.lent, 1); }

void rush_lend_cpu(bool lent) { pool.lent = lent; }

// Spins at first, then lets whoever else wants this core have it.
bool rush_linger(rush_patience *p) {
    if (p->rounds >= BUSY_SPINS) {
        rush_yield();
        if (!p->deadline) p->deadline = rush_clock() + AWAKE_NANOSECONDS;
        return rush_clock() < p->deadline;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    return ++p->rounds;
}

static int64_t boundary(const rush_job *j, int chunk) {
    int64_t total = j->threads * j->chunks;
    return j->count / total * chunk + j->count % total * chunk / total;
}

static int chunks_of(const rush_job *j, int owner) { return owner < j->threads ? j->chunks : 0; }

// An owner's chunks are numbered through all the jobs.
static void take_share(const rush_jobs *b, int owner, void *scratch) {
    atomic_int *next = &pool.shares[owner].next;
    int total = 0, first = 0;
    for (int i = 0; i < b->count; i++) total += chunks_of(&b->jobs[i], owner);
    for (const rush_job *j = b->jobs; atomic_load_explicit(next, memory_order_relaxed) < total;) {
        const int taken = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
        if (taken >= total) break;
        while (taken >= first + chunks_of(j, owner)) first += chunks_of(j++, owner);
        const int chunk = owner * j->chunks + taken - first;
        j->task(j->context, boundary(j, chunk), boundary(j, chunk + 1), scratch);
    }
}

static void take_chunks(const rush_jobs *b, int me) {
    void *scratch = b->scratch ? b->scratch + me * b->scratch_bytes : NULL;
    for (int turn = 0; turn < b->threads; turn++) take_share(b, (me + turn) % b->threads, scratch);
}

// Helps with the job that began after number `seen`, if it is still open. Returns the latest job's number.
static uint64_t join_job(uint64_t seen, int me) {
    uint64_t state = atomic_load_explicit(&pool.state, memory_order_relaxed);
    if (state / SERIAL == seen) return seen;
    while (state & OPEN && !atomic_compare_exchange_weak(&pool.state, &state, state + 1)) continue;
    if (state & OPEN) {
        if (me < pool.batch.threads && me != pool.batch.caller) take_chunks(&pool.batch, me);
        atomic_fetch_sub_explicit(&pool.state, 1, memory_order_release);
    }
    return state / SERIAL;
}

static bool has_work(uint64_t seen, int me) {
    return pool.state / SERIAL != seen || (me == RUNNER && pool.async_call_state == OFFERED);
}

// In a virtual machine, Linux often wakes a thread on its waker's CPU, and takes milliseconds to part the two.
static void leave_wakers_cpu(int me) {
    if (me < rush_usable_threads()) rush_leave_cpu(pool.wakers_cpu);
}

// A worker that has been getting no share sleeps at once.
static void await_work(uint64_t seen, int me) {
    for (rush_patience patience = {0}; me < rush_usable_threads();) {
        if (has_work(seen, me)) return;
        if (!rush_linger(&patience)) break;
    }
    rush_lock_mutex(&pool.mutex);
    pool.sleepers++;
    if (me == RUNNER) pool.runner_sleeps = true;
    while (!has_work(seen, me)) rush_await_condition(&pool.wake, &pool.mutex);
    if (me == RUNNER) pool.runner_sleeps = false;
    pool.sleepers--;
    rush_unlock_mutex(&pool.mutex);
    leave_wakers_cpu(me);
}

static void wake_sleepers(void) {
    pool.wakers_cpu = rush_current_cpu();
    rush_lock_mutex(&pool.mutex);
    rush_unlock_mutex(&pool.mutex);
    rush_wake_all(&pool.wake);
}

static bool move_async_call(int from, int to) {
    return pool.async_call_state == from && atomic_compare_exchange_strong(&pool.async_call_state, &from, to);
}

static void *work(void *argument) {
    const int me = rush_thread.worker = (int)(intptr_t)argument;
    leave_wakers_cpu(me);
    for (uint64_t seen = 0;; seen = join_job(seen, me)) {
        await_work(seen, me);
        if (me != RUNNER || !move_async_call(OFFERED, TAKEN)) continue;
        pool.async_call(pool.async_call_context);
        atomic_store_explicit(&pool.async_call_state, FINISHED, memory_order_release);
    }
    return NULL;
}

// An async call needs the stack that a program's own thread has, which is more than some systems give.
static bool start_worker(int number) {
    rush_thread_handle thread;
    const bool started =
        rush_start_thread(&thread, work, (void *)(intptr_t)number, number == RUNNER ? RUNNER_STACK : 0);
    if (started) rush_detach_thread(thread);
    return started;
}

// A worker that can't be started is no error: the others take its share.
static void start_workers(int count) {
    pool.wakers_cpu = rush_current_cpu();
    while (pool.workers < count) {
        const int number = ++pool.workers;
        if (start_worker(number) && number == RUNNER) pool.has_runner = true;
    }
}

// The child of a fork has only the forking thread, which was outside any job.
static void forget_workers(void) {
    pool.state = 0;
    pool.workers = 0;
    pool.lent = pool.sleepers = 0;
    pool.async_call_state = NO_ASYNC_CALL;
    pool.has_runner = pool.runner_sleeps = false;
    atomic_flag_clear(&pool.in_use);
    pool.mutex = (rush_mutex)RUSH_MUTEX_INIT;
    pool.wake = (rush_condition)RUSH_CONDITION_INIT;
}

__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(NULL, NULL, forget_workers); }

bool rush_share_out(const rush_jobs *b) {
    if (atomic_flag_test_and_set_explicit(&pool.in_use, memory_order_acquire)) return false;
    if (pool.workers < b->threads - 1) start_workers(b->threads - 1);
    memcpy(&pool.batch, b, offsetof(rush_jobs, jobs) + b->count * sizeof(rush_job));
    for (int i = 0; i < b->threads; i++) atomic_store_explicit(&pool.shares[i].next, 0, memory_order_relaxed);
    pool.state += SERIAL + OPEN;
    if (pool.sleepers) wake_sleepers();
    take_chunks(b, b->caller);
    pool.state -= OPEN;
    for (rush_patience patience = {0}; atomic_load_explicit(&pool.state, memory_order_acquire) & MEMBERS;)
        rush_linger(&patience);
    atomic_flag_clear_explicit(&pool.in_use, memory_order_release);
    return true;
}

// ---- Async calls

static bool has_runner(void) {
    if (!pool.workers && !atomic_flag_test_and_set_explicit(&pool.in_use, memory_order_acquire)) {
        start_workers(RUNNER);
        atomic_flag_clear_explicit(&pool.in_use, memory_order_release);
    }
    return pool.has_runner;
}

bool rush_offer_async_call(rush_async_call *async_call, void *context) {
    if (rush_usable_threads() <= RUNNER || !has_runner() || !move_async_call(NO_ASYNC_CALL, BEING_OFFERED))
        return false;
    pool.async_call = async_call;
    pool.async_call_context = context;
    pool.async_call_state = OFFERED;
    if (pool.runner_sleeps) wake_sleepers();
    return true;
}

bool rush_has_cpu_for_async_calls(void) {
    return rush_usable_threads() > RUNNER && rush_idle_cpus() + pool.workers - pool.sleepers > 0;
}

void rush_await_async_call(bool lengthy) {
    if (move_async_call(OFFERED, NO_ASYNC_CALL)) return;
    void *paused = lengthy && rush_host.pause ? rush_host.pause() : NULL;
    rush_patience patience = {0};
    for (uint64_t seen = 0; pool.async_call_state != FINISHED; rush_linger(&patience)) {
        const uint64_t latest = join_job(seen, 0);
        if (latest != seen) {
            seen = latest;
            patience = (rush_patience){0};
        }
    }
    atomic_store_explicit(&pool.async_call_state, NO_ASYNC_CALL, memory_order_release);
    if (paused) rush_host.resume(paused);
}

static int64_t asked_by(const char *variable) {
    const char *asked = getenv(variable);
    return asked ? strtoll(asked, NULL, 10) : 0;
}

static int64_t usual_threads(void) {
    int64_t asked = asked_by("MKL_NUM_THREADS");  // which comes first in PyTorch too
    if (asked <= 0) asked = asked_by("OMP_NUM_THREADS");
    return asked > 0 ? asked : rush_count_cpus();
}

int rush_num_threads(void) {
    int count = atomic_load_explicit(&pool.wanted, memory_order_relaxed);
    if (!count) pool.wanted = count = (int)rush_smaller(usual_threads(), MAX_THREADS);
    return count;
}

void rush_set_num_threads(int count) {
    if (RUSH_REQUIRE(count > 0, "set_num_threads: the count must be positive, not %d", count))
        pool.wanted = (int)rush_smaller(count, MAX_THREADS);
}
