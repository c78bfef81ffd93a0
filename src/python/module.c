// Starting the extension.
#include "base/platform/threads.h"
#include "python/aten/aten.h"

py_value_table py_values;

static void keep(void *object) { Py_INCREF((PyObject *)object); }
static void drop(void *object) { Py_DECREF((PyObject *)object); }
static void *pause_python(void) { return PyEval_SaveThread(); }
static void resume_python(void *state) { PyEval_RestoreThread(state); }

// ---- Kernels that run without the GIL. It guards both counts.

int py_running_kernels;
static int awaiting_threads;

static void *pause_for_kernel(void) {
    if (awaiting_threads) return NULL;  // or a busy thread would give up the GIL only inside its kernels
    py_running_kernels++;
    return pause_python();
}

static void resume_after_kernel(void *state) {
    resume_python(state);
    py_running_kernels--;
}

static bool await_kernels(void) {
    if (!py_running_kernels) return false;
    awaiting_threads++;
    while (py_running_kernels) {
        void *state = pause_python();
        rush_yield();
        resume_python(state);
    }
    awaiting_threads--;
    return true;
}

static void forget_other_threads(void) { py_running_kernels = awaiting_threads = 0; }

// ---- The module

static int add_values(PyObject *module) {
    static const char *const formats[] = {"preserve_format", "contiguous_format", "channels_last", "channels_last_3d"};
    py_value_table *v = &py_values;
    if (!(v->module = PyImport_ImportModule("rushlight._values")) ||
        !(v->cpu = PyObject_GetAttrString(v->module, "_CPU")) ||
        !(v->meta = PyObject_GetAttrString(v->module, "_META")))
        return -1;
    static const char *const layouts[] = {"strided", "sparse_coo", "sparse_csr", "sparse_csc"};
    for (int i = 0; i < RUSH_LENGTH(layouts); i++) {
        if (!(v->layouts[i] = PyObject_GetAttrString(v->module, layouts[i]))) return -1;
    }
    for (int i = 0; i < RUSH_LENGTH(formats); i++) {
        if (!(v->formats[i] = PyObject_GetAttrString(v->module, formats[i]))) return -1;
    }
    for (rush_dtype d = RUSH_BOOL; rush_is_dtype(d); d++) {
        const rush_dtype_info *info = &rush_dtypes[d];
        v->dtypes[d] = PyObject_CallMethod(v->module, "dtype", "siiii", info->name, info->size, rush_is_float(d),
                                           info->lowest < 0, rush_is_complex(d));
        if (PyModule_AddObjectRef(module, info->name, v->dtypes[d])) return -1;
    }
    return PyModule_AddStringConstant(module, "_version", RUSH_VERSION);
}

PyMODINIT_FUNC PyInit__C(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "rushlight._C", "The binding of librushlight.", -1};
    int (*const parts[])(PyObject *) = {
        add_values,          py_add_size,        py_add_tensor,     py_add_ops,          py_add_modes,
        py_add_backward,     py_add_nodes,       py_add_random,     py_add_construction, py_add_buffers,
        py_add_dlpack,       py_add_module_base, py_add_optim,      py_add_safetensors,  py_add_settings,
        py_add_hooks,        py_add_custom,      py_add_custom_ops, py_add_transforms,   py_add_levels,
        py_add_storage,      py_add_devices,     py_add_autocast,   py_add_profile,      py_add_compile,
        py_add_export,       py_add_symbols,     py_add_libraries,  py_add_trees,        py_add_mappings,
        py_watch_collections};
    // The functions of those parts get wrappers, and those of these don't.
    int (*const last_parts[])(PyObject *) = {py_wrap_functions, py_add_overrides,    py_add_subclasses, py_add_recorder,
                                             py_add_signatures, py_add_interception, py_add_wrappers,   py_add_guards,
                                             py_add_watching,   py_add_replay};
    rush_isa();
    if (rush_pending()) return py_raise();
    rush_host = (rush_host_hooks){.keep = keep,
                                  .drop = drop,
                                  .pause = pause_python,
                                  .resume = resume_python,
                                  .pause_for_kernel = pause_for_kernel,
                                  .resume_after_kernel = resume_after_kernel,
                                  .await_kernels = await_kernels};
    rush_on_fork(NULL, NULL, forget_other_threads);
    PyObject *module = PyModule_Create(&definition);
    for (int i = 0; module && i < RUSH_LENGTH(parts); i++) {
        if (parts[i](module)) Py_CLEAR(module);
    }
    for (int i = 0; module && i < RUSH_LENGTH(last_parts); i++) {
        if (last_parts[i](module)) Py_CLEAR(module);
    }
    return module;
}
