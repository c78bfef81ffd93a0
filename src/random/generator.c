// Seeding, drawing from and saving a generator.
#include "random/generator.h"

#include "base/platform/process.h"
#include "base/platform/threads.h"
#include "tensor/map.h"

enum { WORDS = RUSH_TWISTER_WORDS, MIDDLE = 397, BATCH = 512 };
#define NEW_GENERATOR_SEED 67280421310721u  // PyTorch's, for a generator that was made but never seeded

static rush_generator default_generator = {.busy = ATOMIC_FLAG_INIT};

static void seed(rush_generator *g, uint64_t value) {
    g->state[0] = (uint32_t)value;
    for (uint32_t i = 1; i < WORDS; i++) g->state[i] = 1812433253u * (g->state[i - 1] ^ g->state[i - 1] >> 30) + i;
    g->seed = value;
    g->next = WORDS;
    g->seeded = true;
    g->has_spare_normal = false;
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

static inline uint32_t mix(uint32_t word, uint32_t next, uint32_t far) {
    uint32_t joined = (word & 0x80000000u) | (next & 0x7fffffffu);
    return far ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0dfu);
}

static void twist(uint32_t *s) {
    for (int i = 0; i < WORDS - MIDDLE; i++) s[i] = mix(s[i], s[i + 1], s[i + MIDDLE]);
    for (int i = WORDS - MIDDLE; i < WORDS - 1; i++) s[i] = mix(s[i], s[i + 1], s[i + MIDDLE - WORDS]);
    s[WORDS - 1] = mix(s[WORDS - 1], s[0], s[MIDDLE - 1]);
}

void rush_draw_words(rush_generator *g, uint32_t *restrict out, int64_t count) {
    for (int64_t n; count > 0; count -= n, out += n, g->next += (int)n) {
        if (g->next == WORDS) {
            twist(g->state);
            g->next = 0;
        }
        n = rush_smaller(count, WORDS - g->next);
        const uint32_t *words = g->state + g->next;
        for (int64_t i = 0; i < n; i++) {
            uint32_t y = words[i] ^ words[i] >> 11;
            y ^= y << 7 & 0x9d2c5680u;
            y ^= y << 15 & 0xefc60000u;
            out[i] = y ^ y >> 18;
        }
    }
}

void rush_draw_floats(rush_generator *g, float *out, int64_t count) {
    uint32_t words[BATCH];
    for (int64_t n; (n = rush_smaller(count, BATCH)) > 0; count -= n, out += n) {
        rush_draw_words(g, words, n);
        for (int64_t i = 0; i < n; i++) out[i] = (float)(int32_t)(words[i] & 0xffffff) * 0x1p-24f;
    }
}

static inline uint64_t join(const uint32_t *words) { return (uint64_t)words[0] << 32 | words[1]; }

void rush_draw_doubles(rush_generator *g, double *out, int64_t count) {
    uint32_t words[2 * BATCH];
    for (int64_t n; (n = rush_smaller(count, BATCH)) > 0; count -= n, out += n) {
        rush_draw_words(g, words, 2 * n);
        for (int64_t i = 0; i < n; i++) out[i] = (double)(int64_t)(join(words + 2 * i) & 0x1fffffffffffff) * 0x1p-53;
    }
}

void rush_draw_integers(rush_generator *g, int64_t *out, int64_t count, uint64_t range, bool wide) {
    uint32_t words[2 * BATCH];
    for (int64_t n; (n = rush_smaller(count, BATCH)) > 0; count -= n, out += n) {
        rush_draw_words(g, words, wide ? 2 * n : n);
        for (int64_t i = 0; i < n; i++)
            out[i] = (int64_t)(!wide   ? words[i] % (uint32_t)range
                               : range ? join(words + 2 * i) % range
                                       : join(words + 2 * i));
    }
}

double rush_draw_normal(rush_generator *g) {
    g->has_spare_normal = !g->has_spare_normal;
    if (!g->has_spare_normal) return g->spare_normal;
    double u[2];
    rush_draw_doubles(g, u, 2);
    double radius = sqrt(-2 * log1p(-u[1])), angle = 2 * M_PI * u[0];
    g->spare_normal = radius * sin(angle);
    return radius * cos(angle);
}

// ---- The public functions

rush_generator *rush_generator_new(void) {
    rush_generator *g = rush_pending() ? NULL : rush_alloc(sizeof *g);
    if (!g) return NULL;
    atomic_flag_clear(&g->busy);
    atomic_init(&g->refs, 1);
    seed(g, NEW_GENERATOR_SEED);
    return g;
}

void rush_generator_free(rush_generator *g) {
    if (g && rush_unref(&g->refs)) rush_free(g, sizeof *g);
}

// The draws of a call that is being recorded are still to come.
static bool is_at_hand(void) {
    return !rush_pending() &&
           (!rush_has_key(RUSH_KEY_SEAL) || rush_compile_upcalls.give_up("a use of a generator's state"));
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
                         .left = WORDS + 1 - g->next,
                         .seeded = 1,
                         .next = g->next,
                         .has_spare_normal = g->has_spare_normal};
    if (g->has_spare_normal) saved.spare_normal = g->spare_normal;
    for (int i = 0; i < WORDS; i++) saved.state[i] = g->state[i];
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
    g->next = WORDS + 1 - saved.left;
    g->has_spare_normal = saved.has_spare_normal;
    g->spare_normal = saved.spare_normal;
    for (int i = 0; i < WORDS; i++) g->state[i] = (uint32_t)saved.state[i];
    rush_unlock_generator(g);
    return true;
}
