// scan, of which map is the case with no carry, and associative_scan.
#include "transforms/loops.h"

int64_t rush_loop_length(const char *name, rush_list xs) {
    (void)RUSH_REQUIRE(xs.count, "%s: there is no tensor to loop over", name);
    for (int i = 0; i < xs.count && !rush_pending(); i++) {
        const rush_tensor *t = xs.items[i];
        if (RUSH_REQUIRE(t && t->ndim && t->shape[0], "%s: tensor %d of xs has shape %s, so no element to loop over",
                         name, i, RUSH_SHOW(rush_shape(t))))
            (void)RUSH_REQUIRE(t->shape[0] == xs.items[0]->shape[0],
                               "%s: the tensors of xs must be equally long, but have %" PRId64 " and %" PRId64
                               " elements",
                               name, xs.items[0]->shape[0], t->shape[0]);
    }
    return rush_pending() ? -1 : xs.items[0]->shape[0];
}

static bool require_like(const char *name, const char *role, int index, const rush_tensor *t,
                         const rush_tensor *model) {
    return RUSH_REQUIRE(t && model ? t->dtype == model->dtype && rush_same_shape(t, model) : t == model,
                        "%s: %s %d must stay %s %s, but the function returns %s %s", name, role, index,
                        model ? RUSH_DTYPE(model) : "None", model ? RUSH_SHAPE(model) : "", t ? RUSH_DTYPE(t) : "None",
                        t ? RUSH_SHAPE(t) : "");
}

// ---- scan

// It holds its own references, so that each turn's scope can take the carry before it along.
typedef struct {
    const char *name;
    const rush_callable *f;
    rush_tensor **carry;
    int n_carry, n_xs, n_outputs;
    rush_list *elements;  // of each of xs
    rush_buffer outputs;  // those of the first turn, then those of the second, and so on
} scan;

static rush_tensor **outputs_of(const scan *s) { return (rush_tensor **)s->outputs.data; }

static uint64_t count_writes(rush_tensor *const *tensors, int count) {
    uint64_t writes = 0;
    for (int i = 0; i < count; i++) writes += tensors[i] ? rush_version(tensors[i]) : 0;
    return writes;
}

static bool require_count(const char *name, rush_list results, int count) {
    return !rush_pending() &&
           RUSH_REQUIRE(results.count == count, "%s: the function must return %d tensors on each turn, not %d", name,
                        count, results.count);
}

static rush_tensor *row_like(const rush_tensor *stack) {
    return stack ? rush_new((rush_ints){stack->shape + 1, stack->ndim - 1}, NULL, stack->dtype) : NULL;
}

bool rush_require_like_turns(const char *name, rush_list first, rush_list later, int n_carry) {
    require_count(name, later, first.count);
    for (int i = n_carry; i < first.count && !rush_pending(); i++)
        require_like(name, "output", i - n_carry, row_like(later.items[i]), row_like(first.items[i]));
    return !rush_pending();
}

static bool check_turn(const scan *s, rush_list results, int turn) {
    if (!require_count(s->name, results, s->n_carry + s->n_outputs)) return false;
    for (int i = 0; i < s->n_carry; i++) require_like(s->name, "carried tensor", i, results.items[i], s->carry[i]);
    for (int i = 0; turn && i < s->n_outputs; i++)
        require_like(s->name, "output", i, results.items[s->n_carry + i], outputs_of(s)[i]);
    return !rush_pending();
}

static void take_turn(scan *s, int turn) {
    rush_tensor **arguments = rush_new_items(s->n_carry + s->n_xs);
    if (!arguments) return;
    for (int i = 0; i < s->n_carry; i++) arguments[i] = s->carry[i];
    for (int i = 0; i < s->n_xs; i++) arguments[s->n_carry + i] = s->elements[i].items[turn];
    const uint64_t writes = count_writes(s->carry, s->n_carry);
    const rush_list results = rush_call_back(s->f, (rush_list){arguments, s->n_carry + s->n_xs});
    // An earlier output may be this very tensor, and is not copied until the end.
    (void)RUSH_REQUIRE(count_writes(s->carry, s->n_carry) == writes,
                       "%s: the function writes to its carry in place; return a new tensor instead", s->name);
    if (!turn) s->n_outputs = (int)rush_larger(results.count - s->n_carry, 0);
    if (!check_turn(s, results, turn)) return;

    rush_tensor **kept = s->n_outputs ? rush_buffer_extend(&s->outputs, s->n_outputs * sizeof *kept) : NULL;
    for (int i = 0; kept && i < s->n_outputs; i++) kept[i] = rush_retain(results.items[s->n_carry + i]);
    for (int i = 0; i < s->n_carry; i++) rush_retain(results.items[i]);
    for (int i = 0; i < s->n_carry; i++) {
        rush_release(s->carry[i]);
        s->carry[i] = results.items[i];
    }
}

static rush_list stack_outputs(const scan *s, int length) {
    rush_tensor **stacks = rush_new_items(s->n_outputs);
    rush_tensor **parts = rush_new_items(length);
    for (int i = 0; !rush_pending() && i < s->n_outputs; i++) {
        for (int64_t turn = 0; turn < length; turn++) parts[turn] = outputs_of(s)[turn * s->n_outputs + i];
        stacks[i] = parts[0] ? rush_stack((rush_list){parts, length}) : NULL;
    }
    return rush_list_of(stacks, s->n_outputs);
}

rush_list rush_scan_of(const char *name, const rush_callable *f, rush_list carry, rush_list xs) {
    if (rush_loop_length(name, xs) < 0) return (rush_list){0};
    rush_scope scope = rush_open();
    scan s = {.name = name,
              .f = f,
              .carry = rush_new_items(carry.count),
              .n_carry = carry.count,
              .n_xs = xs.count,
              .elements = rush_scratch(xs.count, sizeof *s.elements)};
    // One unbind has one node. A select on each turn would give each a gradient as large as the whole.
    for (int i = 0; !rush_pending() && i < xs.count; i++) s.elements[i] = rush_unbind(xs.items[i]);
    if (rush_pending()) return rush_leave_with_all(scope, (rush_list){0});

    const int length = s.elements[0].count;
    for (int i = 0; i < carry.count; i++) s.carry[i] = rush_retain(carry.items[i]);
    for (int turn = 0; turn < length && !rush_pending(); turn++) {
        if (rush_host.is_interrupted && rush_host.is_interrupted())
            rush_fail(RUSH_RUNTIME_ERROR, "%s was interrupted", name);
        rush_scope own = rush_open();
        take_turn(&s, turn);
        rush_leave(own);
    }
    const rush_list results = rush_keep(rush_joined((rush_list){s.carry, s.n_carry}, stack_outputs(&s, length)));
    for (int i = 0; i < s.n_carry; i++) rush_release(s.carry[i]);
    for (size_t i = 0; i < s.outputs.size / sizeof(rush_tensor *); i++) rush_release(outputs_of(&s)[i]);
    rush_buffer_free(&s.outputs);
    return rush_leave_with_all(scope, results);
}

// ---- associative_scan
//
// Neighbours are combined in pairs, and the scan of those is the result at every odd position. One more combination
// gives the even ones. That is twice the work of a loop, in a number of calls that grows with the length's logarithm.

static rush_list combine_elements(rush_list pair, void *f) {
    const int count = pair.count / 2;
    const rush_list results = rush_call_back(f, pair);
    if (rush_pending() ||
        !RUSH_REQUIRE(results.count == count, "the function must return %d tensors, not %d", count, results.count))
        return (rush_list){0};
    for (int i = 0; i < count; i++) require_like("xs", "tensor", i, results.items[i], pair.items[i]);
    return results;
}

static rush_list combine(const rush_callable *f, rush_list earlier, rush_list later) {
    return rush_vmap(combine_elements, (void *)f, rush_joined(earlier, later), (rush_vmap_options){0});
}

static rush_list slice_each(rush_list xs, int64_t start, int64_t end, int64_t step) {
    rush_tensor **slices = rush_new_items(xs.count);
    for (int i = 0; slices && i < xs.count; i++) slices[i] = rush_slice_with(xs.items[i], 0, start, end, step);
    return rush_list_of(slices, xs.count);
}

// The first element of x, then one of `odd` and one of `even` in turn. `even` may be one shorter, or NULL if empty.
static rush_tensor *interleave(rush_tensor *x, rush_tensor *odd, rush_tensor *even) {
    const int64_t pairs = even ? even->shape[0] : 0;
    rush_tensor *parts[3] = {rush_slice(x, 0, 0, 1)};
    int count = 1;
    if (pairs)
        parts[count++] = rush_flatten_with(rush_stack_with(RUSH_LIST(rush_slice(odd, 0, 0, pairs), even), 1), 0, 1);
    if (odd->shape[0] > pairs) parts[count++] = rush_slice(odd, 0, pairs, pairs + 1);
    return rush_cat((rush_list){parts, count});
}

static rush_list scan_by_halves(const rush_callable *f, rush_list xs, int64_t length) {
    if (length < 2 || rush_pending()) return xs;
    rush_scope scope = rush_open();
    const rush_list pairs = combine(f, slice_each(xs, 0, length - 1, 2), slice_each(xs, 1, length, 2));
    const rush_list odd = scan_by_halves(f, pairs, length / 2);
    rush_list even = {0};
    if (length > 2) even = combine(f, slice_each(odd, 0, (length - 1) / 2, 1), slice_each(xs, 2, length, 2));
    rush_tensor **results = rush_new_items(xs.count);
    for (int i = 0; !rush_pending() && i < xs.count; i++)
        results[i] = interleave(xs.items[i], odd.items[i], rush_at(even, i));
    return rush_leave_with_all(scope, rush_list_of(results, xs.count));
}

rush_list rush_associative_scan_of(const rush_callable *f, rush_list xs) {
    const int64_t length = rush_loop_length("associative_scan", xs);
    const char *outer = rush_begin_op("associative_scan");
    const rush_list scanned = scan_by_halves(f, xs, length);
    rush_tensor **results = rush_new_items(xs.count);
    for (int i = 0; results && i < xs.count; i++) results[i] = length == 1 ? rush_clone(xs.items[i]) : scanned.items[i];
    rush_end_op(outer);
    return rush_list_of(results, xs.count);
}
