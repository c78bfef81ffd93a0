// The op call. Every op enters here, and rush_thread.dispatch says where it goes from there:
//
//   rush_invoke     a capture takes the whole call                                     export/capture.c
//   rush_dispatch   selects a primitive, routes complex and sparse tensors, resolves signs
//                   each transform's level, innermost first                            transforms/levels.c
//                   autograd, which also runs compositions                             autograd/record.c
//   rush_execute    an interceptor takes the call                                      call/interceptor.h
//                   by the keys: only the shapes, the trace, or the kernel at once     call/backend.c
#include "call/profile.h"
#include "call/signs.h"
#include "call/stored.h"

static bool has_required_inputs(const rush_call *c) {
    const rush_schema *s = c->op->schema;
    for (int i = 0; i < c->n_in; i++) {
        if (RUSH_UNLIKELY(!c->in[i]) && !(i < s->inputs && s->optional >> i & 1))
            return rush_fail(RUSH_VALUE_ERROR, "tensor argument %d is NULL", i + 1);
    }
    return true;
}

#ifdef RUSH_CHECKED
void (*rush_observe_op)(const rush_op *op);
#define OBSERVE(op) (rush_observe_op ? rush_observe_op(op) : (void)0)
#else
#define OBSERVE(op) ((void)0)
#endif

// A bit for its dtype, and its signs above those.
enum { SIGNS_SHIFT = 24, ANY_SIGN = 3 << SIGNS_SHIFT };
enum { ANY_COMPLEX = 1 << RUSH_COMPLEX64 | 1 << RUSH_COMPLEX128 | 1 << RUSH_COMPLEX32 };
enum { ANY_STORED = (1 << RUSH_DTYPE_END) - (1 << RUSH_COMPLEX32) };
_Static_assert((int)RUSH_DTYPE_END <= SIGNS_SHIFT, "the dtypes' bits lie below the signs");
enum { ANY_SPARSE = RUSH_SPARSE << SIGNS_SHIFT };
static inline unsigned kind_of(const rush_tensor *t) { return 1u << t->dtype | (unsigned)t->signs << SIGNS_SHIFT; }

static inline bool select_primitive(rush_call *c) {
    const rush_op *chosen = c->op->select ? c->op->select(c) : NULL;
    if (chosen) {
        c->op = chosen;
        c->n_in = chosen->schema->inputs;
        OBSERVE(chosen);
    }
    return !rush_pending();
}

void rush_dispatch(rush_call *c) {
    OBSERVE(c->op);
    uint64_t levels = 0;
    unsigned kinds = 1u << rush_asked_dtype(c) | (c->dest ? kind_of(c->dest) : 0);
    for (int i = 0; i < c->n_in; i++) {
        if (!c->in[i]) continue;
        levels |= c->in[i]->level;
        kinds |= kind_of(c->in[i]);
    }
    if (RUSH_UNLIKELY(kinds & (ANY_COMPLEX | ANY_SIGN | ANY_SPARSE | ANY_STORED))) {
        if (kinds & ANY_SPARSE && !c->op->takes_sparse) {
            rush_sparse_upcalls.dispatch(c);
            return;
        }
        rush_call asked = *c;
        if (!(kinds & ANY_COMPLEX ? rush_route_complex(c) : select_primitive(c))) return;
        if (kinds & ANY_SIGN && rush_must_resolve_signs(c)) {
            rush_dispatch_on_copies(&asked);
            return;
        }
        if (kinds & ANY_STORED && rush_must_widen_stored(c->op)) {
            rush_dispatch_widened(c);
            return;
        }
    } else if (c->op->select && !select_primitive(c)) {
        return;
    }
    if (c->dest && c->op->kind == RUSH_VIEW) rush_autograd_upcalls.change_layout(c);
    else if (RUSH_UNLIKELY(levels || rush_thread.level || (c->dest && c->dest->level)))
        rush_transform_upcalls.dispatch(c);
    else rush_autograd_upcalls.dispatch(c);
}

// An op and the primitive under it that has its name make one span. The inputs are copied first, because the call may
// replace them with tensors that don't outlast it.
static void dispatch_timed(rush_call *c, int64_t began) {
    static _Thread_local const char *enclosing;
    const char *name = c->op->schema->name, *outer = enclosing, *suffix = c->dest && !c->resizes_dest ? "_" : "";
    rush_tensor *inputs[RUSH_MAX_INPUTS];
    int count = rush_smaller(c->n_in, RUSH_MAX_INPUTS);
    for (int i = 0; i < count; i++) inputs[i] = c->in[i];
    enclosing = name;
    rush_dispatch(c);
    enclosing = outer;
    if (!outer || strcmp(outer, name) != 0)
        rush_end_span(began, (const char *[]){"aten::", name, suffix, NULL}, inputs, count);
}

static inline void dispatch(rush_call *c) {
    int64_t began = rush_begin_span();
    if (began) dispatch_timed(c, began);
    else rush_dispatch(c);
}

rush_tensor *rush_invoke(rush_call *c) {
    if (rush_pending()) return NULL;
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) return rush_at(rush_export_upcalls.capture(c), 0);
    const char *outer = rush_begin_op(c->op->schema->name);
    rush_tensor *result = NULL;
    c->out = &result;
    c->n_out = 1;
    if (has_required_inputs(c)) {
        if (c->dest) {
            rush_scope scope = rush_open();
            if (!c->resizes_dest || rush_prepare_out(c, c->dest)) dispatch(c);
            rush_leave(scope);
            result = c->dest;
        } else {
            dispatch(c);
        }
    }
    c->out = NULL;
    rush_end_op(outer);
    return rush_pending() ? NULL : result;
}

rush_list rush_invoke_many(rush_call *c) {
    if (rush_pending()) return (rush_list){0};
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) return rush_export_upcalls.capture(c);
    if (RUSH_UNLIKELY(c->op->invoke)) return c->op->invoke(c);
    const char *outer = rush_begin_op(c->op->schema->name);
    if (has_required_inputs(c)) c->n_out = c->op->count ? c->op->count(c) : c->op->schema->outputs;
    if (!rush_pending() && (c->out = rush_scratch(c->n_out, sizeof *c->out))) {
        memset(c->out, 0, c->n_out * sizeof *c->out);
        dispatch(c);
    }
    rush_end_op(outer);
    return rush_pending() ? (rush_list){0} : (rush_list){c->out, c->n_out};
}

rush_tensor **rush_join_inputs(rush_list first, rush_list rest) {
    if (!RUSH_CHECK(rest.count >= 0, RUSH_VALUE_ERROR, "a list of tensors can't have %d items", rest.count))
        return NULL;
    rush_tensor **all = rush_scratch((int64_t)first.count + rest.count, sizeof *all);
    for (int i = 0; all && i < first.count + rest.count; i++)
        all[i] = i < first.count ? first.items[i] : rest.items[i - first.count];
    return all;
}
