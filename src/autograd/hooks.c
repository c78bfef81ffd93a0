// Hooks run in the order in which they were registered.
#include "autograd/hooks.h"

// ---- The lists

static void release_context(rush_hook *hook) {
    void (*release)(void *) = hook->release;
    hook->release = NULL;
    if (release) release(hook->context);
}

void rush_remove_hook(rush_hook *hook) {
    if (hook) hook->removed = true;
    if (hook && !hook->running) release_context(hook);
}

void rush_free_hook(rush_hook *hook) {
    if (hook && rush_unref(&hook->refs)) rush_free(hook, sizeof *hook);
}

void rush_drop_hooks(rush_hook **list) {
    for (rush_hook *hook; (hook = *list); rush_free_hook(hook)) {
        *list = hook->next;
        rush_remove_hook(hook);
    }
}

// Removed hooks are unlinked on the way to the end, so that a parameter's list does not grow with each step.
static rush_hook *append(rush_hook **list, rush_hook settings) {
    rush_hook *hook = rush_pending() ? NULL : rush_alloc(sizeof *hook);
    if (!hook) {
        release_context(&settings);
        return NULL;
    }
    while (*list) {
        rush_hook *old = *list;
        if (old->removed && !old->running) {
            *list = old->next;
            rush_free_hook(old);
        } else {
            list = &old->next;
        }
    }
    settings.refs = 2;
    *hook = settings;
    return *list = hook;
}

rush_hook *rush_register_hook(rush_tensor *t, rush_tensor *(*hook)(rush_tensor *, void *), void *context,
                              void (*release)(void *)) {
    bool usable = RUSH_REQUIRE(rush_requires_grad(t) && hook,
                               "register_hook: it needs a function, and a tensor that requires gradient");
    rush_node *node = usable ? rush_grad_fn(t) : NULL;
    return append(!usable ? NULL
                  : node  ? &node->hooks
                          : &t->hooks,
                  (rush_hook){.kind = RUSH_ON_GRADIENT,
                              .output_index = node ? t->output_index : 0,
                              .on_tensor = hook,
                              .context = context,
                              .release = release});
}

rush_hook *rush_register_post_accumulate_hook(rush_tensor *leaf, rush_tensor *(*hook)(rush_tensor *, void *),
                                              void *context, void (*release)(void *)) {
    bool usable =
        RUSH_REQUIRE(rush_requires_grad(leaf) && rush_is_leaf(leaf) && hook,
                     "register_post_accumulate_grad_hook: it needs a function, and a leaf that requires gradient");
    return append(usable ? &leaf->hooks : NULL,
                  (rush_hook){.kind = RUSH_ON_ACCUMULATED, .on_tensor = hook, .context = context, .release = release});
}

rush_hook *rush_register_node_hook(rush_node *node, rush_tensor *leaf, bool before, rush_node_hook *hook, void *context,
                                   void (*release)(void *)) {
    return append(node ? &node->hooks : &leaf->hooks, (rush_hook){.kind = before ? RUSH_BEFORE_NODE : RUSH_AFTER_NODE,
                                                                  .on_node = hook,
                                                                  .context = context,
                                                                  .release = release});
}

// ---- Running them

static void replace(rush_tensor **slot, rush_tensor *new, bool may_clear) {
    rush_tensor *old = *slot;
    if (rush_pending() || (!new && !may_clear) ||
        !RUSH_REQUIRE(!new || (old && rush_same_shape(new, old) && new->dtype == old->dtype),
                      "a hook has changed a gradient's size or type, from %s %s to %s %s",
                      rush_dtype_name(rush_dtype_of(old)), RUSH_SHOW(rush_shape(old)), RUSH_DTYPE(new),
                      RUSH_SHAPE(new)))
        return;
    *slot = rush_retain(new);
    rush_release(old);
}

static void call(rush_hook *hook, rush_tensor **values, int count, rush_list incoming) {
    rush_scope scope = rush_open();
    if (hook->on_node) {
        rush_list changed = hook->on_node((rush_list){values, count}, incoming, hook->context);
        (void)RUSH_REQUIRE(!changed.count || changed.count == count, "a hook returned %d gradients, not %d",
                           changed.count, count);
        for (int i = 0; i < changed.count && i < count; i++) replace(&values[i], changed.items[i], true);
    } else if (values[hook->output_index]) {
        rush_tensor *changed = hook->on_tensor(values[hook->output_index], hook->context);
        if (hook->kind == RUSH_ON_GRADIENT) replace(&values[hook->output_index], changed, false);
    }
    rush_leave(scope);
}

static void run(rush_hook *hook, rush_hook_kind kind, rush_tensor **values, int count, rush_list incoming) {
    const char *op_name = rush_thread.op_name;
    rush_thread.op_name = NULL;
    for (; hook && !rush_pending(); hook = hook->next) {
        if (hook->kind != kind || hook->removed) continue;
        hook->running++;
        call(hook, values, count, incoming);
        if (hook->removed && hook->running == 1) release_context(hook);
        hook->running--;
    }
    rush_thread.op_name = op_name;
}

void rush_run_tensor_hooks(rush_hook *list, rush_tensor **grads, int count) {
    run(list, RUSH_ON_GRADIENT, grads, count, (rush_list){0});
}

void rush_run_node_hooks(rush_hook *list, rush_hook_kind kind, rush_tensor **grads, int count, rush_list incoming) {
    run(list, kind, grads, count, incoming);
}

void rush_run_accumulated_hooks(rush_tensor *leaf, rush_tensor *grad) {
    run(leaf->hooks, RUSH_ON_ACCUMULATED, &leaf, 1, (rush_list){0});
    run(leaf->hooks, RUSH_AFTER_NODE, NULL, 0, RUSH_LIST(grad));
}

// ---- Notes

static void *find_note(const rush_hook *list, rush_hook_kind kind) {
    while (list && list->kind != kind) list = list->next;
    return list ? list->context : NULL;
}

void *rush_host_note(const rush_hook *list) { return find_note(list, RUSH_HOST_NOTE); }

void rush_add_host_note(rush_hook **list, void *note, void (*release)(void *)) {
    rush_free_hook(append(list, (rush_hook){.kind = RUSH_HOST_NOTE, .context = note, .release = release}));
}

// ---- Anomaly mode

enum { ORIGIN_SIZE = 400 };

static void free_origin(void *text) { rush_free(text, ORIGIN_SIZE); }

void rush_note_origin(rush_node *node) {
    char *text = rush_host.locate && !rush_pending() ? rush_alloc(ORIGIN_SIZE) : NULL;
    if (!text) return;
    rush_host.locate(text, ORIGIN_SIZE);
    rush_free_hook(
        append(&node->hooks, (rush_hook){.kind = RUSH_ORIGIN_NOTE, .context = text, .release = free_origin}));
}

void rush_check_for_nan(const rush_node *node, rush_tensor *const *results) {
    const char *note = find_note(node->hooks, RUSH_ORIGIN_NOTE);
    for (int i = 0; i < node->n_in; i++) {
        rush_tensor *t = results[i];
        while (t && t->inner) t = t->inner;
        const double *values = rush_pending() ? NULL : rush_packed_data(t, RUSH_FLOAT64);
        for (int64_t k = 0; values && k < t->numel; k++) {
            if (!RUSH_REQUIRE(!isnan(values[k]), "%s returned nan values for its input %d%s%s",
                              rush_node_name(node).text, i, note ? "; the forward call was at " : "", note ? note : ""))
                return;
        }
    }
}
