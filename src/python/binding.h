// The Python extension, rushlight._C: what its files share.
//
// Every entry point opens a scope, converts its arguments, calls the library, and ends with one of the py_finish
// functions, which closes the scope and turns a pending error into an exception. The GIL is held throughout,
// except inside a long kernel.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "autograd/autograd.h"

typedef struct {
    PyObject_HEAD
    rush_tensor *t;
    PyObject *dict, *weak_references;
} py_tensor;

extern PyTypeObject *py_tensor_type;

static inline bool py_is_tensor(PyObject *o) { return PyObject_TypeCheck(o, py_tensor_type); }
static inline rush_tensor *py_unwrap(PyObject *o) { return ((py_tensor *)o)->t; }

// The objects of rushlight._values, and torch.Size.
typedef struct {
    PyObject *module, *cpu, *meta, *layouts[RUSH_SPARSE_CSC + 1];
    PyObject *dtypes[RUSH_DTYPE_END], *formats[RUSH_CHANNELS_LAST_3D + 1];
    PyTypeObject *size;
} py_value_table;
extern py_value_table py_values;

#define PY_METHOD(name, function, flags, doc) {name, (PyCFunction)(void (*)(void))(function), flags, doc}
#define PY_WITH_KEYWORDS (METH_VARARGS | METH_KEYWORDS)
#define PY_KEYWORDS(...) \
    (char *[]) { __VA_ARGS__, NULL }

// How many threads are using tensors' addresses while others may have the GIL (module.c).
extern int py_running_kernels;

// ---- Results (results.c)

extern PyObject *py_linalg_error;

// Raises the pending error, unless an exception is already set. Returns NULL.
PyObject *py_raise(void);
// The tensor's one Python object; None for NULL.
PyObject *py_wrap(rush_tensor *t);
// A first object for a tensor that has none.
PyObject *py_wrap_as(PyTypeObject *type, rush_tensor *t);
PyObject *py_wrap_all(rush_list tensors, PyTypeObject *struct_sequence);
// Of a subclass of tuple, or with NULL a plain one. The caller sets its items.
PyObject *py_new_tuple(PyTypeObject *type, Py_ssize_t count);
PyObject *py_ints(rush_ints ints, PyTypeObject *tuple_type);

// Each closes the scope. A NULL result with no error pending means that an exception is set.
PyObject *py_finish(rush_scope scope, rush_tensor *result);
PyObject *py_finish_object(rush_scope scope, PyObject *result);
static inline PyObject *py_finish_none(rush_scope scope) {
    return py_finish_object(scope, PyErr_Occurred() ? NULL : Py_NewRef(Py_None));
}
static inline int py_finish_status(rush_scope scope) {
    PyObject *none = py_finish_none(scope);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

// ---- Arguments (arguments.c). Each returns 1, or 0 if the object is of another kind, or -1 with an exception set.
//      What they make belongs to the innermost scope.

int py_as_int(PyObject *o, int64_t *value);
int py_as_float(PyObject *o, double *value);
int py_as_bool(PyObject *o, bool *value);
int py_as_number(PyObject *o, rush_tensor **t);
static inline int py_as_operand(PyObject *o, rush_tensor **t) {
    return py_is_tensor(o) ? (*t = py_unwrap(o), 1) : py_as_number(o, t);
}
int py_as_dtype(PyObject *o, rush_dtype *dtype);
int py_as_format(PyObject *o, rush_memory_format *format);
int py_as_generator(PyObject *o, rush_generator **g);
// From `count` objects. Up to RUSH_INLINE_DIMS of them go in `room`.
int py_items_as_ints(PyObject *const *items, Py_ssize_t count, int64_t *room, rush_ints *ints);
int py_items_as_tensors(PyObject *const *items, Py_ssize_t count, bool allow_none, rush_list *list);
// From a tuple or list; for ints, also from one integer.
int py_as_ints(PyObject *o, int64_t *room, rush_ints *ints);
int py_as_tensors(PyObject *o, bool allow_none, rush_list *list);

// Turns the result of one of those into success, or a TypeError that says what was `wanted`.
bool py_expect(int converted, PyObject *o, const char *wanted);
// An optional dtype= or device=; NULL and None are fine.
bool py_optional_dtype(PyObject *o, rush_dtype *dtype);
bool py_require_cpu(PyObject *device);

// ---- Devices (devices.c)

typedef enum { PY_UNSTATED, PY_CPU, PY_META } py_device;
extern RUSH_THREAD_LOCAL bool py_defaults_to_meta;

// An optional device=. False, with an exception, for a GPU.
bool py_as_device(PyObject *o, py_device *device);
static inline py_device py_or_default(py_device device) { return !device && py_defaults_to_meta ? PY_META : device; }
rush_tensor *py_move(rush_tensor *t, py_device device);
rush_tensor *py_run_factory(rush_call *c, py_device device);

// ---- __torch_function__ (overrides/, tensor/subclasses.c)

// How many function modes, recorders and FX proxies there are on all threads, and one more for good once a tensor with
// a
// __torch_function__ has been made. While it is 0, no op looks for an override.
extern int py_possible_overrides;
extern RUSH_THREAD_LOCAL PyObject *py_recorder;

typedef struct {
    PyObject *function, *args, *kwargs;
} py_call;

// From a vectorcall's arguments. The call borrows the function, and must be released.
bool py_pack_call(py_call *call, PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
void py_release_call(py_call *call);
PyObject *py_call_without_classes(const py_call *call);
PyObject *py_call_without_overrides(const py_call *call);

// Whether a function mode or the recorder is on, or classes' overrides are off.
bool py_changes_overrides(void);
bool py_has_override(PyTypeObject *type);
// When a subclass gets an instance.
void py_admit_subclass(PyTypeObject *type);
// Whether the class of one of the values, or of an item in one, is to be asked.
bool py_holds_override(PyObject *const *values, Py_ssize_t count);
// Whether a class, a mode or the recorder takes a call with these arguments.
bool py_any_override(PyObject *const *args, Py_ssize_t count, PyObject *keywords);
static inline bool py_is_overridden(PyObject *const *args, Py_ssize_t count) {
    return RUSH_UNLIKELY(py_possible_overrides) && py_any_override(args, count, NULL);
}
bool py_only_records(PyObject *const *values, Py_ssize_t count);

// Each hands over a call that is overridden. The classes to ask are those of the `values`.
PyObject *py_dispatch_override(const py_call *call, PyObject *const *values, Py_ssize_t count);
PyObject *py_call_override(PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
// For a method of Tensor, by name. A member's arguments begin with the tensor.
PyObject *py_override_member(const char *name, PyObject *const *args, Py_ssize_t count);
PyObject *py_override_method(const char *name, PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords);
PyObject *py_override_with_dict(const char *name, PyObject *self, PyObject *args, PyObject *kwargs);
// For the recorder alone, which keeps `x + y` as operator.__add__.
PyObject *py_record_operator(const char *name, PyObject *const *operands, Py_ssize_t count);
// Fills a table of properties that test for overrides, and otherwise do as the plain ones.
void py_make_overridable(PyGetSetDef *overridable, PyGetSetDef *plain);

// Calls a method of the recorder, with the call if there is one.
PyObject *py_ask_recorder(const char *method, const py_call *call);
// Before reading a tensor or a random stream where the recorder would not see it. False with an exception.
bool py_run_recorded_calls(void);
// Wraps the functions that the module has so far; see overrides/wrapper.c.
int py_wrap_functions(PyObject *module);
int py_add_overrides(PyObject *module), py_add_recorder(PyObject *module);

// ---- Layouts (sparse.c)

int py_as_layout(PyObject *o, rush_layout *layout);
rush_tensor *py_run_factory_in(rush_call *c, py_device device, rush_layout layout);
PyObject *py_tensor_nnz(PyObject *self, PyObject *unused);
PyObject *py_tensor_is_coalesced(PyObject *self, PyObject *unused);

// ---- Data (construct.c, buffers.c)

// A copy of a number, array, tensor or nested sequence of them. NULL after an error or exception.
rush_tensor *py_copy_data(PyObject *data, rush_dtype dtype);
bool py_is_numpy(PyObject *o, const char *class_name);
// The same for an index, in which NumPy's unsigned integers count as int64.
rush_tensor *py_copy_index(PyObject *data);
// A copy of a NumPy array or scalar; and a tensor over an array's own memory. Numbers of a dtype that no tensor has,
// such as uint16, are copied as the kind that is `wanted`, and refused if none is.
rush_tensor *py_copy_array(PyObject *array, rush_dtype wanted);
rush_tensor *py_share_array(PyObject *array, rush_dtype wanted);

// ---- fullgraph=True (compile.c)

// False, with an error pending, if a branch on a value would break a graph that must stay whole.
bool py_allow_branch(void);
// Takes over a number that was read from a tensor, and returns one that refuses such a branch.
PyObject *py_mark_read(PyObject *number);

// ---- Exporting (symbols.c)

// A number as Python's own or, if it is a value of the Program, as a symbol. `meaning` says what it is, for guards.
PyObject *py_traced_number(rush_tensor *number, const char *meaning);
rush_tensor *py_number_in_symbol(PyObject *o);  // NULL for anything else
// Between py_take_symbols(true) and (false), a symbol converts to the word that names it, for the next call's use.
void py_take_symbols(bool takes);
bool py_as_symbol(PyObject *o, int64_t *symbol, bool may_be_float);
bool py_item_as_symbol(rush_tensor *t, int64_t *symbol);
bool py_has_free_sizes(const rush_tensor *t);
PyObject *py_traced_size(rush_tensor *t, int d);
PyObject *py_traced_shape(rush_tensor *t);
PyObject *py_traced_item(rush_tensor *t);
// Fails while exporting, since a Program holds no Python.
bool py_refuse_in_export(const char *what);

// rush_set_requires_grad, which export records.
rush_tensor *py_set_requires_grad(rush_tensor *t, bool requires_grad);

// ---- Custom ops under dispatch modes (custom_ops.c), for a call whose c->op->custom is set

PyObject *py_custom_op_call(const rush_call *c);  // (overload, args, kwargs)
// Makes the mode's answer the call's results. It makes room for them if c->out is NULL.
bool py_custom_op_results(rush_call *c, PyObject *answer);
int py_add_custom_ops(PyObject *module);

// ---- What each file adds to the module

PyObject *py_tensor_new(PyTypeObject *type, PyObject *args, PyObject *keywords);
PyObject *py_tensor_item(PyObject *self, PyObject *unused);
PyObject *py_tensor_tolist(PyObject *self, PyObject *unused);
PyObject *py_tensor_numpy(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *py_tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *py_tensor_grad_fn(PyObject *self, void *unused);
PyObject *py_tensor_backward(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *py_tensor_register_hook(PyObject *self, PyObject *hook);
PyObject *py_tensor_register_accumulated_hook(PyObject *self, PyObject *hook);
PyObject *py_subscript(PyObject *self, PyObject *key);
int py_assign_subscript(PyObject *self, PyObject *key, PyObject *value);
extern PyMethodDef py_tensor_methods[];
extern const PyType_Slot py_operator_slots[], py_value_slots[];

int py_add_size(PyObject *module), py_add_tensor(PyObject *module), py_add_ops(PyObject *module),
    py_add_modes(PyObject *module), py_add_backward(PyObject *module), py_add_nodes(PyObject *module),
    py_add_random(PyObject *module), py_add_construction(PyObject *module), py_add_buffers(PyObject *module),
    py_add_dlpack(PyObject *module), py_add_module_base(PyObject *module), py_add_optim(PyObject *module),
    py_add_safetensors(PyObject *module), py_add_settings(PyObject *module), py_add_hooks(PyObject *module),
    py_add_custom(PyObject *module), py_add_transforms(PyObject *module), py_add_levels(PyObject *module),
    py_add_storage(PyObject *module), py_add_devices(PyObject *module), py_add_subclasses(PyObject *module),
    py_add_autocast(PyObject *module), py_add_profile(PyObject *module), py_add_compile(PyObject *module),
    py_add_export(PyObject *module), py_add_symbols(PyObject *module), py_add_libraries(PyObject *module),
    py_add_trees(PyObject *module), py_add_mappings(PyObject *module), py_add_guards(PyObject *module),
    py_add_watching(PyObject *module), py_add_replay(PyObject *module), py_watch_collections(PyObject *module);
