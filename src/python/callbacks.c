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

// Every young collection meets a growing graph's newest tensor, so walking all of it each time would take quadratic
// time. Only a full collection does, and Python spaces those out.
enum { YOUNG_WALK = 256 /* nodes */ };
static bool is_full_collection;

static PyObject *note_collection(PyObject *unused, PyObject *args) {
    const char *phase;
    PyObject *facts;
    if (!PyArg_ParseTuple(args, "sO!", &phase, &PyDict_Type, &facts)) return NULL;
    PyObject *generation = PyDict_GetItemString(facts, "generation");
    is_full_collection = !strcmp(phase, "start") && generation && PyLong_AsLong(generation) == 2;
    Py_RETURN_NONE;
}

int py_watch_collections(PyObject *module) {
    static PyMethodDef definition = PY_METHOD("_note_collection", note_collection, METH_VARARGS, NULL);
    PyObject *gc = PyImport_ImportModule("gc"), *callbacks = gc ? PyObject_GetAttrString(gc, "callbacks") : NULL;
    PyObject *function = callbacks ? PyCFunction_New(&definition, NULL) : NULL;
    const int status = function ? PyList_Append(callbacks, function) : -1;
    Py_XDECREF(function);
    Py_XDECREF(callbacks);
    Py_XDECREF(gc);
    return status;
}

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

// A node belongs to the holder alone once every reference to it has been met on the way down. The nodes of that kind
// are queued through `next_dying`, which a living node does not use.
int py_traverse_graph(const rush_hook *hooks, rush_node *top, visitproc visit, void *arg) {
    int status = visit_hooks(hooks, visit, arg);
    rush_node *first = objects_held && top && top->refs == 1 ? top : NULL, *last = first;
    if (first) first->next_dying = NULL;
    int64_t room = is_full_collection ? INT64_MAX : YOUNG_WALK;
    for (rush_node *node = first; node; node = node->next_dying) {
        for (int i = 0; i < node->n_in; i++) {
            rush_node *next = node->edges[i].node;
            if (next && ++next->visits == next->refs && room-- > 0) {
                next->next_dying = NULL;
                last = last->next_dying = next;
            }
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
