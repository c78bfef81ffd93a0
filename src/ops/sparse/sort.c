// Sorting keys by radix. One pass on their top bits cuts them into buckets that fit the cache, and then each bucket is
// sorted on its own, from the lowest digit up.
#include "base/pool.h"
#include "ops/sparse/sparse.h"

enum { TOP_BITS = 9, BUCKETS = 1 << TOP_BITS, DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS, MOST_CHUNKS = 16, SHORT = 48 };

typedef struct {
    int64_t key, origin;
} item;

typedef struct {
    const int64_t *keys;
    int64_t count, chunk_length;
    int shift;                 // the bits below those that choose a bucket
    int64_t (*next)[BUCKETS];  // for each chunk: its count in each bucket, and then its next place there
    int64_t starts[BUCKETS + 1];
    item *items, *spare;
    int64_t *sorted, *order;
} sorting;

static void count_chunks(const void *context, int64_t begin, int64_t end, void *scratch) {
    const sorting *s = context;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        int64_t *counts = memset(s->next[chunk], 0, sizeof *s->next);
        const int64_t last = rush_smaller((chunk + 1) * s->chunk_length, s->count);
        const int shift = s->shift;
        for (int64_t i = chunk * s->chunk_length; i < last; i++) counts[s->keys[i] >> shift]++;
    }
}

static void deal_chunks(const void *context, int64_t begin, int64_t end, void *scratch) {
    const sorting *s = context;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        int64_t *next = s->next[chunk];
        const int64_t last = rush_smaller((chunk + 1) * s->chunk_length, s->count);
        const int shift = s->shift;
        for (int64_t i = chunk * s->chunk_length; i < last; i++) {
            const int64_t key = s->keys[i];
            s->items[next[key >> shift]++] = (item){.key = key, .origin = i};
        }
    }
}

static void sort_by_insertion(item *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const item moving = items[i];
        int64_t at = i;
        for (; at && items[at - 1].key > moving.key; at--) items[at] = items[at - 1];
        items[at] = moving;
    }
}

// Returns whichever of the two arrays ends up sorted.
static item *sort_by_digits(item *from, item *to, int64_t count, int bits) {
    for (int shift = 0; shift < bits; shift += DIGIT_BITS) {
        int64_t next[DIGITS] = {0};
        for (int64_t i = 0; i < count; i++) next[from[i].key >> shift & (DIGITS - 1)]++;
        for (int64_t digit = 0, total = 0; digit < DIGITS; digit++) {
            total += next[digit];
            next[digit] = total - next[digit];
        }
        for (int64_t i = 0; i < count; i++) to[next[from[i].key >> shift & (DIGITS - 1)]++] = from[i];
        item *done = to;
        to = from;
        from = done;
    }
    return from;
}

// A bucket that fits the thread's scratch never touches the spare array, which then costs no memory.
enum { SCRATCH_ITEMS = 1 << 14 };

static void sort_buckets(const void *context, int64_t begin, int64_t end, void *scratch) {
    const sorting *s = context;
    for (int64_t bucket = begin; bucket < end; bucket++) {
        const int64_t start = s->starts[bucket], count = s->starts[bucket + 1] - start;
        item *items = s->items + start;
        if (count <= SHORT) sort_by_insertion(items, count);
        else items = sort_by_digits(items, count <= SCRATCH_ITEMS ? scratch : s->spare + start, count, s->shift);
        for (int64_t i = 0; i < count; i++) {
            s->sorted[start + i] = items[i].key;
            s->order[start + i] = items[i].origin;
        }
    }
}

bool rush_sort_keys(int64_t *sorted, int64_t *order, const int64_t *keys, int64_t count, int64_t limit) {
    const rush_scope scope = rush_open();
    const int bits = limit > 1 ? 64 - __builtin_clzll(limit - 1) : 0;
    const int64_t chunks = rush_smaller(count / RUSH_GRAIN + 1, MOST_CHUNKS);
    sorting s = {.keys = keys,
                 .count = count,
                 .chunk_length = rush_ceil_div(count, chunks),
                 .shift = (int)rush_larger(bits - TOP_BITS, 0),
                 .next = rush_scratch(chunks, sizeof *s.next),
                 .items = rush_scratch(count, sizeof(item)),
                 .sorted = sorted,
                 .order = order};
    if (rush_pending()) return rush_leave(scope);
    rush_parallel(chunks, 4 * s.chunk_length, 0, count_chunks, &s);
    int64_t longest = 0;
    for (int64_t bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            total += s.next[chunk][bucket];
            s.next[chunk][bucket] = total - s.next[chunk][bucket];
        }
        s.starts[bucket + 1] = total;
        longest = rush_larger(longest, total - s.starts[bucket]);
    }
    if (longest > SCRATCH_ITEMS && !(s.spare = rush_scratch(count, sizeof(item)))) return rush_leave(scope);
    rush_parallel(chunks, 16 * s.chunk_length, 0, deal_chunks, &s);
    rush_parallel(BUCKETS, 32 * (count / BUCKETS + 1), rush_smaller(longest, SCRATCH_ITEMS) * sizeof(item),
                  sort_buckets, &s);
    return rush_leave(scope);
}
