// The calls that a Program holds besides ops: modes, sizes, keys, autograd's functions and the transforms.
// Each takes its tensors as one list and its integers as another, and checks how they divide, since they may be a
// file's.
#include "autograd/forward.h"
#include "export/program.h"
#include "call/common.h"

#define CONSTRUCT(name, ...) const rush_construct rush_##name##_construct = {__VA_ARGS__}
#define NOTHING ((rush_list){0})

#define ADDRESS(name) &rush_##name##_construct,
const rush_construct *const rush_constructs[] = {RUSH_EACH_CONSTRUCT(ADDRESS) NULL};

static rush_list one(rush_tensor *t) { return rush_keep(RUSH_LIST(t)); }

static rush_tensor *required(const rush_construct_call *c, int i) {
    return RUSH_CHECK(c->in.items[i], RUSH_VALUE_ERROR, "tensor argument %d is None", i + 1) ? c->in.items[i] : NULL;
}

// Takes `count` tensors off the front of the list.
static rush_list take(rush_list *list, int64_t count) {
    if (!RUSH_REQUIRE(count >= 0 && count <= list->count, "a statement has too few arguments")) return NOTHING;
    list->items += count;
    list->count -= (int)count;
    return (rush_list){list->items - count, (int)count};
}

static rush_list complete(rush_list list) {
    for (int i = 0; i < list.count; i++)
        (void)RUSH_CHECK(list.items[i], RUSH_VALUE_ERROR, "tensor %d of a list is None", i);
    return rush_pending() ? NOTHING : list;
}

// ---- Modes

static rush_list grad_mode(const rush_construct_call *c) {
    bool before = rush_set_grad_enabled(c->options.items[0]);
    rush_call_back(c->bodies, NOTHING);
    rush_set_grad_enabled(before);
    return NOTHING;
}
CONSTRUCT(grad_mode, "wrap_with_set_grad_enabled", 0, 1, 1, grad_mode, .is_mode_block = true);

static rush_list inference_mode(const rush_construct_call *c) {
    bool on = c->options.items[0], grad_before = rush_set_grad_enabled(!on), before = rush_set_inference_mode(on);
    rush_call_back(c->bodies, NOTHING);
    rush_set_grad_enabled(grad_before);
    rush_set_inference_mode(before);
    return NOTHING;
}
CONSTRUCT(inference_mode, "wrap_with_inference_mode", 0, 1, 1, inference_mode, .is_mode_block = true);

// Statements that a graph shows as one call. The text spells that call, in terms of the arguments, and the block
// returns its results. None of that bears on a run.
static rush_list named(const rush_construct_call *c) {
    rush_call_back(c->bodies, NOTHING);
    return NOTHING;
}
const rush_construct rush_named_construct = {.name = "named", .n_blocks = 1, .run = named, .is_mode_block = true};

// Does nothing. Its text tells a binding something about the arguments, such as that a submodule returned them.
static rush_list note(const rush_construct_call *c) { return NOTHING; }
const rush_construct rush_note_construct = {.name = "note", .run = note};

// ---- Indexing. A key is four options for each item, and the tensors among them.

rush_construct_call rush_key_call(rush_list first, rush_key key) {
    int64_t *options = rush_scratch(4 * (int64_t)key.count, sizeof *options);
    rush_tensor **picks = rush_new_items(key.count);
    int count = 0;
    for (int i = 0; picks && i < key.count; i++) {
        const rush_key_item *item = &key.items[i];
        memcpy(options + 4 * i, (int64_t[]){item->kind, item->start, item->stop, item->step}, 4 * sizeof *options);
        if (item->kind == RUSH_KEY_PICK) picks[count++] = item->tensor;
    }
    return (rush_construct_call){rush_joined(first, (rush_list){picks, count}), {options, picks ? 4 * key.count : 0}};
}

static rush_key key_of(const rush_construct_call *c, int first) {
    int count = c->options.count / 4;
    rush_key_item *items = rush_scratch(count, sizeof *items);
    for (int i = 0; items && i < count; i++) {
        const int64_t *o = c->options.items + 4 * i;
        (void)RUSH_REQUIRE(o[0] >= RUSH_KEY_AT && o[0] <= RUSH_KEY_PICK, "%" PRId64 " is no kind of index", o[0]);
        items[i] = (rush_key_item){.kind = (rush_key_kind)o[0],
                                   .start = o[1],
                                   .stop = o[2],
                                   .step = o[3],
                                   .tensor = o[0] == RUSH_KEY_PICK ? rush_at(c->in, first++) : NULL};
    }
    return rush_pending() ? (rush_key){0} : (rush_key){items, count};
}

static rush_list get_item(const rush_construct_call *c) { return one(rush_index(c->in.items[0], key_of(c, 1))); }
CONSTRUCT(index, "getitem", 1, 0, 0, get_item);

static rush_list set_item(const rush_construct_call *c) {
    return rush_assign(c->in.items[0], key_of(c, 2), c->in.items[1]), NOTHING;
}
CONSTRUCT(assign, "setitem", 2, 0, 0, set_item);

// Options: a dtype, the bytes from the tensor's first element, a shape and its strides.
static rush_list restride(const rush_construct_call *c) {
    rush_tensor *t = required(c, 0);
    const int64_t *o = c->options.items;
    int ndim = c->options.count / 2 - 1;
    if (!t || !RUSH_REQUIRE(o[0] > RUSH_AUTO && o[0] < RUSH_DTYPE_END, "restride: there is no such dtype"))
        return NOTHING;
    int64_t size = rush_dtypes[o[0]].size, start = t->offset * (int64_t)rush_element_size(t) + o[1];
    rush_tensor *all = rush_relayout(t, RUSH_INTS((int64_t)t->storage->bytes / size), NULL, 0);
    if (all) all->dtype = (rush_dtype)o[0];
    return one(rush_as_strided_with(all, (rush_ints){o + 2, ndim}, (rush_ints){o + 2 + ndim, ndim}, start / size));
}
CONSTRUCT(restride, "restride", 1, 2, 0, restride, .is_pure = true);

// ---- A tensor's place in autograd

static rush_list data(const rush_construct_call *c) { return one(rush_get_data(c->in.items[0])); }
CONSTRUCT(data, "get_data", 1, 0, 0, data);

static rush_list set_data(const rush_construct_call *c) {
    if (required(c, 0) && required(c, 1)) rush_set_data(c->in.items[0], c->in.items[1]);
    return NOTHING;
}
CONSTRUCT(set_data, "set_data", 2, 0, 0, set_data);

static rush_list detach(const rush_construct_call *c) {
    if (required(c, 0)) rush_detach_in_place(c->in.items[0]);
    return NOTHING;
}
CONSTRUCT(detach, "detach_in_place", 1, 0, 0, detach);

static rush_list requires_grad(const rush_construct_call *c) {
    return rush_set_requires_grad(c->in.items[0], c->options.items[0]), NOTHING;
}
CONSTRUCT(requires_grad, "set_requires_grad", 1, 1, 0, requires_grad);

static rush_list retain_grad(const rush_construct_call *c) { return rush_retain_grad(c->in.items[0]), NOTHING; }
CONSTRUCT(retain_grad, "retain_grad", 1, 0, 0, retain_grad, .needs_history = true);

static rush_list get_grad(const rush_construct_call *c) { return one(rush_get_grad(c->in.items[0])); }
CONSTRUCT(get_grad, "get_grad", 1, 0, 0, get_grad, .is_pure = true);

static rush_list set_grad(const rush_construct_call *c) {
    return rush_set_grad(c->in.items[0], c->in.items[1]), NOTHING;
}
CONSTRUCT(set_grad, "set_grad", 2, 0, 0, set_grad);

// ---- Backward. Arguments: outputs, gradients and inputs. Options: the first two lengths, and the flags.

static rush_list gradients(const rush_construct_call *c) {
    rush_list rest = c->in, outputs = take(&rest, c->options.items[0]), grads = take(&rest, c->options.items[1]);
    return rush_gradients(outputs, grads, rest, (unsigned)c->options.items[2]);
}
CONSTRUCT(gradients, "autograd_grad", 0, 3, 0, gradients, .needs_history = true);

static rush_list backward(const rush_construct_call *c) {
    rush_list rest = c->in, outputs = take(&rest, c->options.items[0]), grads = take(&rest, c->options.items[1]);
    return rush_backward_with(outputs, grads, rest, (unsigned)c->options.items[2]), NOTHING;
}
CONSTRUCT(backward, "autograd_backward", 0, 3, 0, backward, .needs_history = true);

static rush_list pull_back(const rush_construct_call *c) {
    rush_list rest = c->in, outputs = complete(take(&rest, c->options.items[0])),
              cotangents = take(&rest, c->options.items[1]);
    return rush_pull_back((rush_tape){rest, outputs}, cotangents, (unsigned)c->options.items[2]);
}
CONSTRUCT(pull_back, "pull_back", 0, 3, 0, pull_back, .needs_history = true);

// Options: the number of outputs, which the inputs follow; the chunk size; the flags.
static rush_list jacobian_blocks(const rush_construct_call *c) {
    rush_list rest = complete(c->in), outputs = take(&rest, c->options.items[0]);
    return rush_jacobian_blocks(outputs, rest, rush_larger(c->options.items[1], 0), (unsigned)c->options.items[2]);
}
CONSTRUCT(jacobian_blocks, "jacobian_blocks", 0, 3, 0, jacobian_blocks, .needs_history = true);

// ---- Transforms. What the function itself returned comes last.

static rush_list grad(const rush_construct_call *c) {
    rush_list results = {0}, grads = rush_grad_of(c->bodies, c->in, &results);
    return rush_joined(grads, results);
}
CONSTRUCT(grad, "func_grad", 0, 0, 1, grad);

static rush_list tape(const rush_construct_call *c) {
    rush_list results = {0};
    rush_tape recorded;
    return rush_record_tape(c->bodies, c->in, &recorded, &results)
               ? rush_joined(rush_joined(recorded.inputs, recorded.outputs), results)
               : NOTHING;
}
CONSTRUCT(tape, "func_vjp", 0, 0, 1, tape);

// Options: the number of inputs, which the tangents follow; whether it is strict.
static rush_list jvp(const rush_construct_call *c) {
    rush_list rest = complete(c->in), inputs = take(&rest, c->options.items[0]), results = {0};
    rush_list pushed = rush_pending() ? NOTHING : rush_jvp_of(c->bodies, inputs, rest, &results, c->options.items[1]);
    return rush_joined(pushed, results);
}
CONSTRUCT(jvp, "func_jvp", 0, 2, 1, jvp);

// Options: the randomness and the chunk size; then whether it is forward mode, or the in_dims.
static rush_vmap_options vmap_options(const rush_construct_call *c) {
    const int64_t *o = c->options.items;
    (void)RUSH_CHECK(o[0] >= 0 && o[0] <= RUSH_RANDOMNESS_DIFFERENT && o[1] >= 0, RUSH_VALUE_ERROR,
                     "chunk_size must be positive, not %" PRId64, o[1]);
    return (rush_vmap_options){.randomness = (rush_randomness)o[0], .chunk_size = o[1]};
}

static rush_list jacobian(const rush_construct_call *c) {
    rush_vmap_options options = vmap_options(c);
    rush_list inputs = complete(c->in), results = {0};
    if (rush_pending()) return NOTHING;
    rush_list blocks = rush_jacobian_of(c->bodies, inputs, c->options.items[2] ? RUSH_FORWARD_MODE : RUSH_REVERSE_MODE,
                                        options, &results);
    return rush_joined(blocks, results);
}
CONSTRUCT(jacobian, "func_jacobian", 0, 3, 1, jacobian);

static rush_list vmap(const rush_construct_call *c) {
    rush_vmap_options options = vmap_options(c);
    options.in_dims = (rush_ints){c->options.items + 2, c->options.count - 2};
    return rush_pending() ? NOTHING : rush_vmap_of(c->bodies, c->in, options);
}
CONSTRUCT(vmap, "func_vmap", 0, 2, 1, vmap);
