// Deciding when a plan's loops are built, and keeping the ones that this process has loaded.
#include "compile/running/jit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/platform/process.h"
#include "base/platform/threads.h"
#include "base/pool.h"

// Hotness is elements times their cost. A build takes a CPU from the pool for up to half a second and saves about a
// third of the first tier's time, so it waits until that tier has spent three times as long; or for about 10 ms, if the
// plan has little else for that CPU to do.
#define HOT INT64_C(12000000000)
#define HOT_SOONER (HOT / 240)
#define SETTLED (-1)  // a plan's hotness once it has all the loops it will get
enum { MOST_LOOPS = 4096, MOST_LOOPS_A_BUILD = 256, BUCKETS = 1024, MOST_FAILURES = 3 };

// Loaded code is never unloaded, so neither are these; their number is bounded instead.
typedef struct loop {
    struct loop *next_in_bucket, *next_to_build;
    rush_dtype compute;
    int isa;
    void *code;
    bool finished;  // its build has ended, well or not
    char text[];
} loop;

static struct {
    rush_mutex mutex;
    loop *buckets[BUCKETS], *waiting;
    int count, failures;
    bool building;  // one build runs at a time
    rush_build_settings settings;
    _Atomic uint64_t builds;  // that have ended
} jit = {.mutex = RUSH_MUTEX_INIT};

static void lock(void) { rush_lock_mutex(&jit.mutex); }
static void unlock(void) { rush_unlock_mutex(&jit.mutex); }
static void forget_builder(void) {
    jit.building = false;
    unlock();
}
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(lock, unlock, forget_builder); }

typedef enum { IN_BACKGROUND, NEVER, AT_ONCE } policy;

static policy read_policy(void) {
    const char *asked = getenv("RUSHLIGHT_JIT");
    if (!asked || !*asked) return IN_BACKGROUND;
    return strcmp(asked, "sync") == 0 ? AT_ONCE : strcmp(asked, "off") == 0 ? NEVER : IN_BACKGROUND;
}

// ---- Building

// Moves loops of one element type from the queue to a list.
static loop *take_batch(void) {
    loop *batch = NULL, *model = jit.waiting;
    int count = 0;
    for (loop **link = &jit.waiting, *l; (l = *link) && count < MOST_LOOPS_A_BUILD;) {
        if (l->compute != model->compute || l->isa != model->isa) {
            link = &l->next_to_build;
        } else {
            *link = l->next_to_build;
            l->next_to_build = batch;
            batch = l;
            count++;
        }
    }
    return batch;
}

// gcc spends half of a build reading all of <immintrin.h>. With its guard set, it reads only these parts.
static const char few_intrinsics[] = "#if defined(__AVX2__) && !defined(__clang__)\n"
                                     "#define _IMMINTRIN_H_INCLUDED\n"
                                     "#include <smmintrin.h>\n"
                                     "#include <avxintrin.h>\n"
                                     "#include <avx2intrin.h>\n"
                                     "#include <fmaintrin.h>\n"
                                     "#include <f16cintrin.h>\n"
                                     "#ifdef __AVX512F__\n"
                                     "#include <avx512fintrin.h>\n"
                                     "#endif\n"
                                     "#endif\n";

// On x86, gcc leaves instructions in the order of the source, where one vector's whole formula precedes the next's.
// Before version 12, this pragma would also have dropped the command line's flags.
static const char interleaving[] = "#if __GNUC__ >= 12 && !defined(__clang__)\n"
                                   "#pragma GCC optimize(\"schedule-insns\", \"sched-pressure\")\n"
                                   "#endif\n";

static void *build_batch(const loop *batch, const rush_build_settings *settings) {
    rush_buffer text = {0};
    rush_source_set included = {{0}};
    char header[64];
    snprintf(header, sizeof header, "kernels/simd/%s.h", rush_isas[batch->isa].name);
    rush_buffer_printf(&text, "%s%s", interleaving, few_intrinsics);
    rush_print_element(&text, batch->compute);
    rush_print_source(&text, header, &included);
    rush_print_formulas(&text, batch->compute, &included);
    if (rush_is_float(batch->compute)) rush_print_source(&text, "kernels/pointwise/sweep_lanes.h", &included);
    int i = 0;
    for (const loop *l = batch; l; l = l->next_to_build) rush_buffer_printf(&text, "void loop_%d%s", i++, l->text);
    void *library = rush_pending() ? NULL : rush_load_library(settings, text.data, rush_isas[batch->isa].flags);
    rush_buffer_free(&text);
    rush_take_error();
    return library;
}

static void *build_all(void *unused) {
    lock();
    while (jit.waiting) {
        loop *batch = take_batch();
        rush_build_settings settings = jit.settings;
        bool hopeless = jit.failures >= MOST_FAILURES;
        unlock();
        void *library = hopeless ? NULL : build_batch(batch, &settings);
        lock();
        jit.failures = library ? 0 : jit.failures + !hopeless;
        for (int i = 0; batch; batch = batch->next_to_build) {
            char name[32];
            snprintf(name, sizeof name, "loop_%d", i++);
            batch->code = library ? rush_find_symbol(library, name) : NULL;
            batch->finished = true;
        }
        jit.builds++;
    }
    jit.building = false;
    unlock();
    return NULL;
}

// Needs the lock.
static bool start_builder(rush_thread_handle *thread) {
    rush_build_settings settings;
    rush_read_build_settings(&settings);
    if (strcmp(settings.compiler, jit.settings.compiler) || strcmp(settings.folder, jit.settings.folder))
        jit.failures = 0;
    jit.settings = settings;
    jit.building = rush_start_thread(thread, build_all, NULL, 0);
    return jit.building;
}

// ---- A plan's loops

// Needs the lock. A new one joins the queue. NULL past the bound.
static loop *find_loop(const rush_buffer *text, rush_dtype compute) {
    loop **bucket = &jit.buckets[rush_hash_bytes(0, text->data, text->size) % BUCKETS], *l = *bucket;
    while (l && (l->compute != compute || l->isa != rush_isa_row || strcmp(l->text, text->data))) l = l->next_in_bucket;
    if (l || jit.count == MOST_LOOPS || !(l = malloc(sizeof *l + text->size + 1))) return l;
    *l = (loop){.next_in_bucket = *bucket, .next_to_build = jit.waiting, .compute = compute, .isa = rush_isa_row};
    memcpy(l->text, text->data, text->size + 1);
    jit.count++;
    return *bucket = jit.waiting = l;
}

// The code for the text, which is then emptied. Needs the lock.
static void *ask_for(rush_buffer *text, rush_dtype compute, bool *unfinished) {
    const loop *l = rush_pending() ? NULL : find_loop(text, compute);
    text->size = 0;
    *unfinished |= l && !l->finished;
    return l ? l->code : NULL;
}

static void collect_stage(const rush_stage *s, rush_buffer *text, bool *unfinished) {
    if (s->group && rush_is_worth_building(s->group) && s->group->inner == rush_interpret) {
        rush_print_loop(text, s->group);
        void *code = ask_for(text, s->group->tiling.compute, unfinished);
        if (code) s->group->inner = (rush_inner_loop *)code;
    }
    const rush_nest *nest = s->call ? s->call->nest : NULL;
    for (rush_nest_step *step = nest ? nest->steps[RUSH_EACH_TILE] : NULL; step; step = step->next) {
        if (step->kind != RUSH_SWEEP || step->code) continue;
        rush_print_sweep(text, nest, step);
        step->code = (rush_sweep_code *)ask_for(text, nest->compute, unfinished);
    }
}

// Installs the loops that are ready, and asks for the rest. Returns whether any is still to come.
static bool collect_loops(rush_plan *plan, policy how) {
    rush_buffer text = {0};
    bool unfinished = false;
    rush_thread_handle thread;
    lock();
    for (int i = 0; i < plan->n_stages; i++) collect_stage(&plan->stages[i], &text, &unfinished);
    plan->builds_seen = jit.builds;
    bool started = jit.waiting && !jit.building && start_builder(&thread);
    unlock();
    rush_buffer_free(&text);
    rush_take_error();  // with no memory for this, the first tier will do
    if (started && how == AT_ONCE) rush_join_thread(thread);
    else if (started) rush_detach_thread(thread);
    return unfinished;
}

static int64_t first_hotness(const rush_plan *plan) {
    double shared_work = 0;
    for (int i = 0; i < plan->n_stages; i++) shared_work += rush_shared_work(plan->stages[i].call);
    return shared_work < (double)plan->fused_work ? HOT - HOT_SOONER : 1;
}

void rush_tier_up(rush_plan *plan) {
    int64_t hotness = plan->hotness;
    if (hotness == SETTLED) return;
    if (hotness == 0) {  // a first run is never hot, however large
        policy how = read_policy();
        plan->hotness = how == NEVER || (how == AT_ONCE && !(collect_loops(plan, how) && collect_loops(plan, how)))
                            ? SETTLED
                            : first_hotness(plan);
    } else if (hotness < HOT) {
        plan->hotness = hotness += plan->fused_work;
        if (hotness >= HOT && !collect_loops(plan, IN_BACKGROUND)) plan->hotness = SETTLED;
    } else if (plan->builds_seen != jit.builds && !collect_loops(plan, IN_BACKGROUND)) {
        plan->hotness = SETTLED;
    }
}
