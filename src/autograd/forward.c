// Forward mode. A tangent is never changed in place: a write gives its tensor a new one.
#include "autograd/forward.h"

#include "base/platform/threads.h"
#include "call/common.h"

// ---- Tangents, and the ring of all those of a level. A tensor may die on any thread, hence the lock.

typedef struct rush_dual {
    struct rush_dual *previous, *next;
    rush_tensor *owner, *tangent;
    uint32_t version;  // of the owner, when this was set
} rush_dual;

static atomic_flag rings_busy = ATOMIC_FLAG_INIT;

static void lock(void) {
    while (atomic_flag_test_and_set_explicit(&rings_busy, memory_order_acquire)) rush_yield();
}
static void unlock(void) { atomic_flag_clear_explicit(&rings_busy, memory_order_release); }

// Takes the tangent from `owner` or, for NULL, from any member of the ring. False if there was none.
static bool drop_one(rush_tensor *owner, rush_dual *ring) {
    lock();
    rush_dual *dual = owner ? owner->dual : ring->next != ring ? ring->next : NULL;
    if (dual) {
        dual->previous->next = dual->next;
        dual->next->previous = dual->previous;
        dual->owner->dual = NULL;
    }
    unlock();
    if (!dual) return false;
    rush_drop(dual->tangent);
    rush_free(dual, sizeof *dual);
    return true;
}

void rush_drop_tangent(rush_tensor *t) { drop_one(t, NULL); }

bool rush_begin_forward(void) {
    rush_dual *ring =
        !rush_pending() && RUSH_REQUIRE(!rush_forward()->duals,
                                        "nested forward mode is not supported by dual_level; nest func.jvp")
            ? rush_alloc(sizeof *ring)
            : NULL;
    if (ring) {
        ring->previous = ring->next = ring;
        *rush_forward() = (rush_forward_state){.on = true, .duals = ring};
    }
    return ring != NULL;
}

void rush_end_forward(void) {
    rush_dual *ring = rush_forward()->duals;
    *rush_forward() = (rush_forward_state){0};
    while (ring && drop_one(NULL, ring)) continue;
    if (ring) rush_free(ring, sizeof *ring);
}

void rush_set_tangent(rush_tensor *t, rush_tensor *tangent) {
    rush_dual *ring = rush_forward()->duals;
    bool on = rush_set_forward(false);
    if (tangent && (tangent->dtype != t->dtype || tangent->is_number))
        tangent = rush_to_copy(tangent, t->dtype, RUSH_PRESERVE_FORMAT);
    if (tangent && !rush_same_shape(tangent, t)) tangent = rush_expand(tangent, rush_shape_of(t));
    rush_set_forward(on);
    rush_dual *dual = ring && tangent && !rush_pending() ? rush_alloc(sizeof *dual) : NULL;
    if (!dual) return;
    *dual = (rush_dual){
        .previous = ring, .next = NULL, .owner = t, .tangent = rush_hold(tangent), .version = rush_version(t)};
    if (t->dual) rush_drop_tangent(t);
    lock();
    dual->next = ring->next;
    t->dual = ring->next = ring->next->previous = dual;
    unlock();
}

bool rush_give_tangent(rush_tensor *t, rush_tensor *tangent) {
    if (RUSH_CHECK(tangent && rush_is_inexact(t->dtype) && rush_is_inexact(tangent->dtype), RUSH_VALUE_ERROR,
                   "a primal and its tangent must be floating point tensors") &&
        RUSH_REQUIRE(rush_same_shape(t, tangent), "a tangent of size %s doesn't fit a primal of size %s",
                     RUSH_SHAPE(tangent), RUSH_SHAPE(t)))
        rush_set_tangent(t, tangent);
    return !rush_pending();
}

rush_tensor *rush_make_dual(rush_tensor *t, rush_tensor *tangent) {
    bool on = rush_set_forward(false);
    rush_tensor *twin = rush_prim_alias(t);
    rush_set_forward(on);
    return twin && (!tangent || rush_give_tangent(twin, tangent)) ? twin : NULL;
}

// ---- Views

static rush_tensor *apply_rule(const rush_call *c, rush_tensor *const *tangents) {
    bool on = rush_set_forward(false);
    rush_tensor *tangent = rush_pending() ? NULL : c->op->jvp(c, tangents);
    rush_set_forward(on);
    return tangent;
}

rush_tensor *rush_tangent(rush_tensor *t) {
    rush_tensor *base = t ? rush_base_of(t) : NULL;
    if (base && base->dual && (!t->dual || t->dual->version != rush_version(t))) {
        prim_as_strided_attrs attrs = rush_window_of(t, base);
        rush_set_tangent(
            t,
            apply_rule(&(rush_call){.op = &rush_op_prim_as_strided, .in = &base, .n_in = 1, .attrs = &attrs, .out = &t},
                       &base->dual->tangent));
    }
    return t && t->dual ? t->dual->tangent : NULL;
}

void rush_rewrite_tangent(rush_tensor *t, rush_tensor *tangent) {
    rush_tensor *base = rush_base_of(t);
    rush_set_tangent(t, tangent);
    if (!base || rush_pending()) return;
    prim_as_strided_scatter_attrs attrs = rush_written_window_of(t, base);
    rush_tensor *tangents[] = {rush_tangent(base), t->dual->tangent};
    rush_set_tangent(base, apply_rule(&(rush_call){.op = &rush_op_prim_as_strided_scatter,
                                                   .in = (rush_tensor *[]){base, t},
                                                   .n_in = 2,
                                                   .attrs = &attrs},
                                      tangents));
}

// ---- The op call

static bool may_have_tangent(const rush_tensor *t) { return t && (t->dual || (t->base && t->base->dual)); }

bool rush_has_tangents(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        if (may_have_tangent(c->in[i])) return true;
    }
    return may_have_tangent(c->dest);
}

static void push_linear(const rush_call *c, rush_tensor **in) {
    bool on = rush_set_forward(false);
    for (int i = 0; i < c->n_in; i++) {
        if (!(c->op->linear & rush_input_bit(i))) in[i] = c->in[i];
        else if (!in[i]) in[i] = rush_zeros_like(c->in[i]);
    }
    rush_call call = {.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs};
    rush_tensor *only = c->op == &rush_op_view ? rush_reshape_as(in[0], c->out[0])
                        : c->op->count         ? NULL
                                               : rush_invoke(&call);  // a tangent has its own strides
    rush_list results = c->op->count ? rush_invoke_many(&call) : (rush_list){&only, 1};
    rush_set_forward(on);
    for (int i = 0; i < results.count; i++) rush_set_tangent(c->out[i], results.items[i]);
}

void rush_push_tangents(const rush_call *c) {
    if (!c->op->jvp && !c->op->linear) return;
    rush_scope scope = rush_open();
    rush_tensor *room[RUSH_MAX_INPUTS],
        **tangents = c->n_in <= RUSH_MAX_INPUTS ? room : rush_scratch(c->n_in, sizeof *room);
    bool any = false;
    for (int i = 0; tangents && i < c->n_in; i++)
        any |= (tangents[i] = c->op->fixed & rush_input_bit(i) ? NULL : rush_tangent(c->in[i])) != NULL;
    if (any && c->op->linear) push_linear(c, tangents);
    else if (any) rush_set_tangent(c->out[0], apply_rule(c, tangents));
    rush_leave(scope);
}

// The op runs out of place, on a copy that the tangent's own graph can save. Only the final copy is a write.
void rush_write_with_tangent(rush_call *c, bool records) {
    rush_tensor *dest = c->dest;
    if (!rush_may_write(dest, records && rush_is_inexact(dest->dtype))) return;
    if (c->op != &rush_op_copy) {
        rush_tensor *result =
            rush_protect_inputs(c, RUSH_INS_FROM(0))
                ? rush_invoke(&(rush_call){.op = c->op, .in = c->in, .n_in = c->n_in, .attrs = c->attrs})
                : NULL;
        if (result && rush_fit_destination(c, result)) c->out[0] = rush_copy_(dest, result);
        return;
    }
    rush_tensor *tangent = rush_tangent(c->in[1]);
    if (tangent) rush_own(rush_hold(tangent));
    rush_autograd_write(c, records);
    if (rush_is_inexact(dest->dtype) && !rush_pending())
        rush_rewrite_tangent(dest, tangent ? tangent : rush_integer(0));
}
