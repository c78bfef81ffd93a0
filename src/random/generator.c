// Seeding, drawing from and saving a generator.
#include "random/generator.h"

#include "base/platform/process.h"
#include "base/platform/threads.h"
#include "tensor/launch_list.h"

enum { WORDS = RUSH_TWISTER_WORDS };
#define NEW_GENERATOR_SEED 67280421310721u  // PyTorch's, for a generator that was made but never seeded

static rush_generator default_generator = {.busy = ATOMIC_FLAG_INIT};

static void seed(rush_generator *g, uint64_t value) {
    rush_seed_twister(&g->twister, value);
    g->seed = value;
    g->seeded = true;
}

// Without manual_seed, each process gets its own stream.
rush_generator *rush_lock_generator(rush_generator *g) {
    if (!g) g = &default_generator;
    while (atomic_flag_test_and_set_explicit(&g->busy, memory_order_acquire)) rush_yield();
    if (!g->seeded) seed(g, rush_entropy());
    return g;
}

void rush_unlock_generator(rush_generator *g) { atomic_flag_clear_explicit(&g->busy, memory_order_release); }

static void unlock_default(void) { rush_unlock_generator(&default_generator); }
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(NULL, NULL, unlock_default); }

// ---- Drawing

void rush_launch_draws(rush_generator *g, const rush_kernel *kernel, rush_dtype dtype, void *arguments, int64_t items) {
    rush_twister **twister = arguments;
    // A plan keeps no list that wanted values, so only emitted code has this address, and a twister of its own for it.
    const bool is_listed = !rush_can_read_operands();
    if (!is_listed) g = rush_lock_generator(g);
    *twister = is_listed ? rush_relative(RUSH_TWISTER, 0) : &g->twister;
    rush_launch(kernel, dtype, arguments, (rush_work){.items = items});
    if (!is_listed) rush_unlock_generator(g);
}

// ---- The public functions

// The draws of a call that is being recorded are still to come.
static bool is_at_hand(void) {
    return !rush_pending() &&
           (!rush_has_key(RUSH_KEY_SEAL) || rush_compile_upcalls.give_up("a use of a generator's state"));
}

// That seeds it, which a recording would not do again.
rush_generator *rush_generator_new(void) {
    rush_generator *g = is_at_hand() ? rush_alloc(sizeof *g) : NULL;
    if (!g) return NULL;
    atomic_flag_clear(&g->busy);
    atomic_init(&g->refs, 1);
    seed(g, NEW_GENERATOR_SEED);
    return g;
}

void rush_generator_free(rush_generator *g) {
    if (g && rush_unref(&g->refs)) rush_free(g, sizeof *g);
}

void rush_generator_seed(rush_generator *g, uint64_t value) {
    if (!is_at_hand()) return;
    seed(g = rush_lock_generator(g), value);
    rush_unlock_generator(g);
}

void rush_manual_seed(uint64_t value) { rush_generator_seed(NULL, value); }

uint64_t rush_generator_initial_seed(rush_generator *g) {
    uint64_t value = (g = rush_lock_generator(g))->seed;
    rush_unlock_generator(g);
    return value;
}

// The layout of PyTorch's saved state. `left` is one more than the words that remain.
typedef struct {
    uint64_t seed;
    int32_t left, seeded;
    uint64_t next, state[WORDS];
    double unused_x, spare_normal, unused_radius;
    int32_t has_spare_normal, padding;
    uint64_t unused_float_normal;
} saved_state;
_Static_assert(sizeof(saved_state) == 5056, "PyTorch checks the size");

rush_tensor *rush_generator_state(rush_generator *g) {
    if (!is_at_hand()) return NULL;
    g = rush_lock_generator(g);
    saved_state saved = {.seed = g->seed,
                         .left = WORDS + 1 - g->twister.next,
                         .seeded = 1,
                         .next = g->twister.next,
                         .has_spare_normal = g->twister.has_spare_normal};
    if (g->twister.has_spare_normal) saved.spare_normal = g->twister.spare_normal;
    for (int i = 0; i < WORDS; i++) saved.state[i] = g->twister.state[i];
    rush_unlock_generator(g);
    return rush_from_data(&saved, RUSH_INTS(sizeof saved), RUSH_UINT8);
}

bool rush_generator_set_state(rush_generator *g, rush_tensor *state) {
    saved_state saved;
    if (!is_at_hand() ||
        !RUSH_CHECK(rush_dtype_of(state) == RUSH_UINT8, RUSH_TYPE_ERROR,
                    "set_state: the state must be a uint8 tensor, not %s", rush_dtype_name(rush_dtype_of(state))) ||
        !RUSH_REQUIRE(state->numel == sizeof saved, "set_state: the state must have %zu bytes, not %" PRId64,
                      sizeof saved, state->numel) ||
        !rush_to_data(state, &saved, sizeof saved, RUSH_UINT8) ||
        !RUSH_REQUIRE(saved.seeded && saved.left > 0 && saved.left <= WORDS + 1,
                      "set_state: these bytes are not a generator's state"))
        return false;
    g = rush_lock_generator(g);
    g->seed = saved.seed;
    g->twister.next = WORDS + 1 - saved.left;
    g->twister.has_spare_normal = saved.has_spare_normal;
    g->twister.spare_normal = saved.spare_normal;
    for (int i = 0; i < WORDS; i++) g->twister.state[i] = (uint32_t)saved.state[i];
    rush_unlock_generator(g);
    return true;
}
