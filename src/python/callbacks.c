// Calling Python from the library, and showing the cycle collector what the library holds.
#include "python/callbacks.h"

#include "autograd/custom.h"
#include "autograd/hooks.h"

void *py_callback_failed(void) { return rush_fail(RUSH_RUNTIME_ERROR, "a Python callback raised an exception"); }

PyObject *py_call_back(PyObject *function, PyObject *arguments) {
    PyObject *result = function && arguments && !rush_pending() ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    return result ? result : py_callback_failed();
}

PyObject *py_call_method(PyObject *object, const char *name, PyObject *arguments) {
    PyObject *method = arguments ? PyObject_GetAttrString(object, name) : NULL,
             *result = py_call_back(method, arguments);
    Py_XDECREF(method);
    return result;
}

int py_tensor_list(PyObject *o, void *list) {
    return py_expect(py_as_tensors(o, true, list), o, "expected a tuple of Tensors only");
}

rush_list py_take_tensors(PyObject *result, const char *wanted) {
    rush_list list = {0};
    if (result && !py_expect(py_as_tensors(result, true, &list), result, wanted)) py_callback_failed();
    Py_XDECREF(result);
    return rush_pending() ? (rush_list){0} : list;
}

// ---- The collector

static int64_t objects_held;  // while there are none, no graph needs walking

void *py_hold_object(PyObject *object) { return objects_held++, Py_NewRef(object); }

// The object's finalizers may call the library, which must then work although an error is on its way out.
void py_release_object(void *object) {
    rush_error_kind pending = rush_thread.error;
    rush_thread.error = RUSH_OK;
    objects_held--;
    Py_DECREF((PyObject *)object);
    rush_thread.error = pending;
}

static int visit_hooks(const rush_hook *hook, visitproc visit, void *arg) {
    for (; hook; hook = hook->next) {
        if (hook->release == py_release_object) Py_VISIT(hook->context);
    }
    return 0;
}

static int visit_node(const rush_node *node, visitproc visit, void *arg) {
    if (node->custom && node->custom->release == py_release_object) Py_VISIT(node->custom->data);
    for (int i = 0; i < node->n_saved; i++) {
        if (node->saved[i].data && node->saved[i].packer) Py_VISIT(node->saved[i].packed);
    }
    for (int i = 0; i < node->n_in; i++) {
        const rush_tensor *leaf = node->edges[i].leaf;
        if (leaf && leaf->refs == 2) Py_VISIT(leaf->host);
    }
    return visit_hooks(node->hooks, visit, arg);
}

// A node belongs to t alone once every reference to it has been met on the way down. The nodes of that kind are
// queued through `next_dying`, which a living node does not use.
int py_traverse_graph(const rush_tensor *t, visitproc visit, void *arg) {
    int status = visit_hooks(t->hooks, visit, arg);
    rush_node *first = objects_held && t->grad_fn && t->grad_fn->refs == 1 ? t->grad_fn : NULL, *last = first;
    if (first) first->next_dying = NULL;
    for (rush_node *node = first; node; node = node->next_dying) {
        for (int i = 0; i < node->n_in; i++) {
            rush_node *next = node->edges[i].node;
            if (next && ++next->visits == next->refs) next->next_dying = NULL, last = last->next_dying = next;
        }
    }
    for (rush_node *node = first; node; node = node->next_dying) {
        for (int i = 0; i < node->n_in; i++) {
            if (node->edges[i].node) node->edges[i].node->visits = 0;
        }
        if (!status) status = visit_node(node, visit, arg);
    }
    return status;
}
