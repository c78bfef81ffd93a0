// Sorting and selection, on integer keys that order as the elements do.
//
// The stable sort is by radix. The others are Musser's introsort and introselect, and a heap for a few of many. Those
// move equal keys exactly as the usual C++ library does, so that ties come out as they do in PyTorch.
#pragma once

#include "kernels/kernels.h"

// Which positions of a row to list: all in order, the first k of those, the k-th alone, or the lower median's.
typedef enum { RUSH_SORTED, RUSH_TOP, RUSH_TOP_UNSORTED, RUSH_KTH, RUSH_MEDIAN, RUSH_MEDIAN_OF_NUMBERS } rush_ranking;

// From packed rows of `length` to rows of `results` positions. Scratch: 4 integers, as wide as an element, for each of
// a row's.
typedef struct {
    const void *in;
    int64_t *out;
    int64_t length, results;
    bool descending;
    rush_ranking ranking;
    int64_t k;  // at least 1
} rush_sort_args;

// For each value, how many of its sorted row are below it; with `right`, or equal to it.
typedef struct {
    const void *sorted, *values;
    int64_t *out;
    int64_t length, values_per_row;
    bool right;
} rush_search_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

typedef struct {
    unsigned_word key, position;
} entry;  // also read as two lanes of a vector

#define NAN_KEY (~(unsigned_word)0)

enum { FEW = 16 };

static inline unsigned_word sort_key(elem x, bool descending) {
    const unsigned_word top = (unsigned_word)1 << (ELEM_BITS - 1);
    unsigned_word key;
    x += 0;  // -0 becomes +0, its equal
    __builtin_memcpy(&key, &x, sizeof key);
    key ^= ELEM_IS_FLOAT ? top | -(key >> (ELEM_BITS - 1)) : top;
    return (key | -(unsigned_word)(ELEM_IS_FLOAT && isnan((double)x))) ^ -(unsigned_word)descending;
}

static void make_entries(entry *restrict e, const elem *restrict x, int64_t n, bool descending) {
    for (int64_t i = 0; i < n; i++) e[i] = (entry){sort_key(x[i], descending), (unsigned_word)i};
}

static void list_positions(int64_t *restrict order, const entry *restrict e, int64_t n) {
    for (int64_t i = 0; i < n; i++) order[i] = (int64_t)e[i].position;
}

static inline void exchange(entry *a, entry *b) {
    entry held = *a;
    *a = *b;
    *b = held;
}

// A stable order for up to FEW entries, with no branch on their keys: each counts those that go before it.
static void order_few(int64_t *order, const entry *e, int64_t n) {
    mask keys[FEW / LANES] = {{0}}, ranks[FEW / LANES] = {{0}};
    for (int i = 0; i < n; i++) keys[i / LANES][i % LANES] = (word)(e[i].key ^ ~(NAN_KEY >> 1));  // as signed
    for (word j = 0; j < n; j++) {
        const word key = keys[j / LANES][j % LANES];
        UNROLL for (int v = 0; v < FEW / LANES; v++) {
            ranks[v] -= (mask)(keys[v] > key) | ((mask)(keys[v] == key) & (mask)(v_lane_numbers() + v * LANES > j));
        }
    }
    for (int i = 0; i < n; i++) order[ranks[i / LANES][i % LANES]] = (int64_t)e[i].position;
}

// ---- The stable sort

static void insertion_sort(entry *e, int64_t n) {
    for (int64_t i = 1, j; i < n; i++) {
        entry next = e[i];
        for (j = i; j > 0 && e[j - 1].key > next.key; j--) e[j] = e[j - 1];
        e[j] = next;
    }
}

// Most significant digit first, so that the buckets soon fit in the cache, and few digits of a long key are looked at.
static void radix_sort(int64_t *order, entry *e, entry *spare, int64_t n) {
    if (n <= FEW) {
        order_few(order, e, n);
        return;
    }
    unsigned_word least = NAN_KEY, most = 0;
    for (int64_t i = 0; i < n; i++) {
        least = e[i].key < least ? e[i].key : least;
        most = e[i].key > most ? e[i].key : most;
    }
    if (least == most) {
        list_positions(order, e, n);
        return;
    }

    const int digit_bits = (int)rush_smaller(63 - __builtin_clzll(n), 9), width = 64 - __builtin_clzll(most - least);
    const int shift = width > digit_bits ? width - digit_bits : 0, buckets = (int)((most - least) >> shift) + 1;
    unsigned_word ends[513];
    memset(ends, 0, (buckets + 1) * sizeof *ends);
    for (int64_t i = 0; i < n; i++) ends[((e[i].key - least) >> shift) + 1]++;
    for (int b = 1; b < buckets; b++) ends[b] += ends[b - 1];
    for (int64_t i = 0; i < n; i++) spare[ends[(e[i].key - least) >> shift]++] = e[i];
    if (shift == 0) list_positions(order, spare, n);

    // Small buckets are sorted together with their neighbours.
    for (int64_t b = 0, start = 0; shift && b < buckets; start = (int64_t)ends[b++]) {
        while (b + 1 < buckets && (int64_t)ends[b + 1] - start <= FEW) b++;
        radix_sort(order + start, spare + start, e + start, (int64_t)ends[b] - start);
    }
}

static void argsort(int64_t *order, int64_t *spare, const void *x, int64_t n, bool descending) {
    make_entries((entry *)spare, x, n, descending);
    radix_sort(order, (entry *)spare, (entry *)spare + n, n);
}

// ---- Heaps, with the largest key on top

// Floyd's way to fill a hole: move it down to a leaf, and then up to where `item` belongs.
static void sift(entry *heap, int64_t n, int64_t top, entry item) {
    int64_t hole = top;
    for (int64_t child; (child = 2 * hole + 1) < n; hole = child) {
        child += child + 1 < n && heap[child + 1].key >= heap[child].key;
        heap[hole] = heap[child];
    }
    for (; hole > top && heap[(hole - 1) / 2].key < item.key; hole = (hole - 1) / 2) heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = item;
}

static void make_heap(entry *heap, int64_t n) {
    for (int64_t parent = n / 2 - 1; parent >= 0; parent--) sift(heap, n, parent, heap[parent]);
}

static void drain_heap(entry *heap, int64_t n) {
    while (--n > 0) {
        entry last = heap[n];
        heap[n] = heap[0];
        sift(heap, n, 0, last);
    }
}

// Nearly every vector has nothing that beats the worst of the best so far, and is passed over whole.
static void order_best_few(int64_t *order, entry *heap, const elem *x, int64_t n, int64_t k, bool descending) {
    make_heap(heap, k);
    for (int64_t i = k; i < n;) {
        const val worst = v_const(x[heap->position]);
        while (i + LANES < n && !v_any(~(descending ? v_le(v_load(x + i), worst) : v_ge(v_load(x + i), worst))))
            i += LANES;
        for (int64_t end = rush_smaller(i + LANES, n); i < end; i++) {
            entry item = {sort_key(x[i], descending), (unsigned_word)i};
            if (item.key < heap->key) sift(heap, k, 0, item);
        }
    }
    drain_heap(heap, k);
    list_positions(order, heap, k);
}

// ---- Quicksort and quickselect

enum { BLOCK = 32 };

// A bit for each of the first n entries, BLOCK at most, whose key is at least the pivot; or, unless `above`, at most.
VECTOR uint32_t find_stops(const entry *e, int64_t n, unsigned_word pivot, bool above) {
    const int64_t count = rush_smaller(n, BLOCK);
    uint32_t stops = 0;
    for (int i = 0; LANES == 1 && i < count; i++)
        stops |= (uint32_t)(above ? e[i].key >= pivot : e[i].key <= pivot) << i;
    if (LANES == 1) return stops;
    const bits lanes = (bits)v_lane_numbers(), weights = (~lanes & 1) << (lanes >> 1);  // keys are in the even lanes
    bits found = {0};
    EACH_VECTOR(2 * count, {
        const bits words = (bits)v_load_some((const elem *)e + i, left);
        found |= (bits)(above ? words >= pivot : words <= pivot) & weights << (unsigned_word)(i / 2);
    });
    UNROLL for (int i = 0; i < LANES; i += 2) stops |= (uint32_t)found[i];
    return stops & UINT32_MAX >> (BLOCK - count);
}

// Hoare's partition about a median of three, for n > 3. Returns where the upper part starts. The places where his two
// scans would stop are found a block at a time, which takes the unpredictable branches out of them.
static int64_t partition(entry *e, int64_t n) {
    const unsigned_word a = e[1].key, b = e[n / 2].key, c = e[n - 1].key;
    exchange(e, e + ((a < b) == (b < c) ? n / 2 : (a < b) == (a < c) ? n - 1 : 1));
    const unsigned_word pivot = e->key;
    int64_t low = 0, high = (n - 1) / BLOCK * BLOCK, end = n;
    uint32_t ups = find_stops(e, n, pivot, true) & ~1u, downs = find_stops(e + high, n - high, pivot, false);
    for (;;) {
        while (!ups && (low += BLOCK) < end) ups = find_stops(e + low, n - low, pivot, true);
        if (!ups) return end;
        while (!downs) downs = find_stops(e + (high -= BLOCK), BLOCK, pivot, false);  // the pivot itself is a stop
        do {
            const int last = 31 - __builtin_clz(downs);
            const int64_t up = low + __builtin_ctz(ups);
            if (up >= high + last) return rush_smaller(up, end);
            exchange(e + up, e + (end = high + last));
            ups &= ups - 1;
            downs ^= 1u << last;
        } while (ups && downs);
    }
}

// A run of bad pivots ends in a heapsort.
static int patience(int64_t n) { return 2 * (63 - __builtin_clzll(n | 1)); }

static void heapsort_entries(entry *e, int64_t n) {
    make_heap(e, n);
    drain_heap(e, n);
}

static void quicksort(int64_t *order, entry *e, int64_t n, int rounds) {
    for (int64_t cut; n > FEW && rounds-- > 0; n = cut) {
        cut = partition(e, n);
        quicksort(order + cut, e + cut, n - cut, rounds);
    }
    if (n <= FEW) {
        order_few(order, e, n);
    } else {
        heapsort_entries(e, n);
        list_positions(order, e, n);
    }
}

// Puts the entry of that rank in its place, with none larger before it.
static void quickselect(entry *e, int64_t n, int64_t rank) {
    for (int rounds = patience(n); n > 3 && rounds-- > 0;) {
        int64_t cut = partition(e, n);
        if (cut <= rank) {
            e += cut;
            n -= cut;
            rank -= cut;
        } else {
            n = cut;
        }
    }
    (n <= 3 ? insertion_sort : heapsort_entries)(e, n);
}

static inline void order_pair(entry *a, entry *b) {
    if (a->key > b->key) exchange(a, b);
}

// The same with Sedgewick's partition, which leaves the pivot in its final place. PyTorch's kthvalue breaks ties so.
static void select_one(entry *e, int64_t n, int64_t rank) {
    int64_t first = 0, last = n - 1;
    for (int rounds = patience(n) + 4; last - first > 1 && rounds-- > 0;) {
        int64_t up = first + 1, down = last;
        exchange(e + (first + last) / 2, e + up);
        order_pair(e + up, e + last);
        order_pair(e + first, e + last);
        order_pair(e + up, e + first);
        for (const unsigned_word pivot = e[first].key;; exchange(e + up, e + down)) {
            while (e[++up].key < pivot) continue;
            while (e[--down].key > pivot) continue;
            if (down < up) break;
        }
        exchange(e + first, e + down);
        if (down <= rank) first = up;
        if (down >= rank) last = down - 1;
    }
    (last - first <= 1 ? insertion_sort : heapsort_entries)(e + first, last - first + 1);
}

// The position that a stable sort would put at that rank.
static int64_t stable_select(entry *e, const elem *x, int64_t n, int64_t rank) {
    quickselect(e, n, rank);
    int64_t earlier = 0, i = 0;
    for (int64_t j = 0; j < rank; j++) earlier += e[j].key == e[rank].key;
    for (const elem value = x[e[rank].position]; (earlier -= x[i] == value) >= 0;) i++;
    return i;
}

static int64_t find_median(entry *e, const elem *x, int64_t n, bool skips_nan) {
    int64_t nans = 0, first = 0;
    for (int64_t i = 0; ELEM_IS_FLOAT && i < n; i++) nans += e[i].key == NAN_KEY;
    if (!nans || (skips_nan && nans < n)) return stable_select(e, x, n, (n - nans - 1) / 2);
    while (e[first].key != NAN_KEY) first++;
    return first;
}

// The quickest way to the best of a short row. It gives up at a tie, where the result depends on the method.
static bool order_untied(int64_t *order, const entry *e, int64_t n, int64_t k) {
    int64_t all[FEW];
    bool tied = false;
    order_few(all, e, n);
    for (int64_t i = 0; i < k; i++) {
        order[i] = all[i];
        tied |= i + 1 < n && e[all[i]].key == e[all[i + 1]].key;
    }
    return !tied;
}

static void rank(rush_ranking how, int64_t *order, int64_t *spare, const void *x, int64_t n, int64_t k,
                 bool descending) {
    entry *e = (entry *)spare;
    const bool top = how == RUSH_TOP || how == RUSH_TOP_UNSORTED, few = top && k <= n / 64;
    make_entries(e, x, few ? k : n, descending);
    if (how == RUSH_TOP && n <= FEW && order_untied(order, e, n, k)) return;
    if (few) {
        order_best_few(order, e, x, n, k, descending);
    } else if (how == RUSH_KTH) {
        select_one(e, n, k - 1);
        list_positions(order, e + k - 1, 1);
    } else if (top) {
        quickselect(e, n, k - 1);
        list_positions(order, e, k);
        if (how == RUSH_TOP) quicksort(order, e, k - 1, patience(k - 1));
    } else if (how == RUSH_SORTED) {
        quicksort(order, e, n, patience(n));
    } else {
        *order = find_median(e, x, n, how == RUSH_MEDIAN_OF_NUMBERS);
    }
}

// ---- Binary search

// The searches advance together, so that their loads overlap. NaN comes after every number.
VECTOR void search_together(int64_t *places, const elem *x, int64_t n, const elem *values, const int count,
                            const bool right) {
    int64_t at[8] = {0};
    for (int64_t left = n + 1, half; (half = left / 2); left -= half) {
        UNROLL for (int j = 0; j < count; j++) {
            const elem probe = x[at[j] + half - 1];
            at[j] += half & -(int64_t)(right ? probe <= values[j] : probe < values[j]);
        }
    }
    UNROLL for (int j = 0; j < count; j++) places[j] = isnan((double)values[j]) ? n : at[j];
}

static void search(int64_t *places, const void *sorted, int64_t n, const void *sought, int64_t count, bool right) {
    const elem *values = sought;
    int64_t i = 0;
    for (; i + 8 <= count && right; i += 8) search_together(places + i, sorted, n, values + i, 8, true);
    for (; i + 8 <= count; i += 8) search_together(places + i, sorted, n, values + i, 8, false);
    for (; i < count; i++) search_together(places + i, sorted, n, values + i, 1, right);
}

// Stable, with NaN last when ascending.
static void argsort_rows(const rush_sort_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t r = begin; r < end; r++)
        argsort(a->out + r * a->length, scratch, (const elem *)a->in + r * a->length, a->length, a->descending);
}
RUSH_KERNEL(argsort_rows, ALL);  // an item is a row

// For what needs no stable order, or only part of one.
static void rank_rows(const rush_sort_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t r = begin; r < end; r++)
        rank(a->ranking, a->out + r * a->results, scratch, (const elem *)a->in + r * a->length, a->length, a->k,
             a->descending);
}
RUSH_KERNEL(rank_rows, ALL);  // an item is a row

static void searchsorted(const rush_search_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t row = begin / a->values_per_row; begin < end; row++) {
        const int64_t count = rush_smaller((row + 1) * a->values_per_row, end) - begin;
        search(a->out + begin, (const elem *)a->sorted + row * a->length, a->length, (const elem *)a->values + begin,
               count, a->right);
        begin += count;
    }
}
RUSH_KERNEL(searchsorted, ALL);  // an item is a value
#endif
