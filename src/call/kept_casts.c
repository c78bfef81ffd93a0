#include "call/kept_casts.h"

#include "call/common.h"
#include "call/cuts.h"

enum { MOST_KEPT = 2048 };

typedef struct {
    rush_tensor *source, *copy;  // aliases with no history
    unsigned writes;
} kept_cast;

RUSH_THREAD_LOCAL bool rush_keeps_no_casts;
atomic_uint rush_write_counts[RUSH_WRITE_COUNTS];
atomic_int rush_threads_with_casts;

static RUSH_THREAD_LOCAL struct {
    kept_cast *casts;
    int count;
    rush_tensor *offered;  // to the call of `reuse` that is in progress
} kept;

// _to_copy, with its result ready.
static bool reuse_shape(const rush_call *c) { return rush_give(c, rush_alias(kept.offered)); }
static rush_tensor *reuse_vjp(const rush_pullback *p, int input) { return p->grad; }
static const rush_op reuse = {
    .schema = &rush_schema_to_copy, .node = "ToCopyBackward0", .shape = reuse_shape, .vjp = reuse_vjp};

static void drop_cast(int i) {
    const kept_cast gone = kept.casts[i];
    kept.casts[i] = kept.casts[--kept.count];
    rush_drop(gone.source);
    rush_drop(gone.copy);
}

void rush_forget_casts(void) {
    while (kept.count) drop_cast(kept.count - 1);
    if (!kept.casts) return;
    rush_free(kept.casts, MOST_KEPT * sizeof(kept_cast));
    kept.casts = NULL;
    rush_threads_with_casts--;
}

// A leaf that learns, in a call that nothing records, defers or intercepts.
static bool may_keep(const rush_tensor *t) {
    return t->wants_grad && !t->grad_fn && !t->level && !t->dual && !t->signs && !t->host_dispatches &&
           !t->storage->exposed && !rush_marks(t->storage) && !rush_keeps_no_casts && rush_is_plain_eager() &&
           !rush_thread.dispatch.capture;
}

static bool is_cast_of(const kept_cast *k, const rush_tensor *t, rush_dtype dtype) {
    const rush_tensor *s = k->source;
    return s->storage == t->storage && s->offset == t->offset && s->dtype == t->dtype && rush_same_shape(s, t) &&
           rush_same_strides(s, t->strides) && k->copy->dtype == dtype &&
           k->copy->is_inference == rush_thread.inference;
}

// Makes room for another, after dropping the copies of weights that the program no longer has.
static bool make_room(void) {
    for (int i = kept.count; i-- > 0;) {
        if (kept.casts[i].source->storage->refs == 1) drop_cast(i);
    }
    if (!kept.casts && (kept.casts = rush_alloc(MOST_KEPT * sizeof(kept_cast)))) rush_threads_with_casts++;
    return kept.casts && kept.count < MOST_KEPT;
}

rush_tensor *rush_cast_weight(rush_tensor *t, rush_dtype dtype) {
    if (!may_keep(t)) return rush_to(t, dtype);
    for (int i = 0; i < kept.count; i++) {
        if (!is_cast_of(&kept.casts[i], t, dtype)) continue;
        if (kept.casts[i].writes != *rush_write_count(t->storage)) {
            drop_cast(i);
            break;
        }
        kept.offered = kept.casts[i].copy;
        const to_copy_attrs attrs = {.dtype = dtype, .memory_format = RUSH_PRESERVE_FORMAT};
        return rush_invoke(&(rush_call){.op = &reuse, .in = &t, .n_in = 1, .attrs = &attrs});
    }
    const bool has_room = make_room();
    const unsigned writes = *rush_write_count(t->storage);
    rush_tensor *result = rush_to(t, dtype);
    rush_tensor *source = has_room && result ? rush_alias(t) : NULL, *copy = source ? rush_alias(result) : NULL;
    if (copy)
        kept.casts[kept.count++] = (kept_cast){.source = rush_hold(source), .copy = rush_hold(copy), .writes = writes};
    return result;
}
