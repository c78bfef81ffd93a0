// What the binding's ATen side shares. rushlight/_aten spells calls in ATen's terms; these files give it the ops'
// signatures, and hand it the calls that a mode or a subclass must see.
#pragma once

#include "python/binding.h"

// ---- Signatures (signatures.c)

// A tensor as Python would pass it: None for NULL, and a Python number for one that stands for a number.
PyObject *py_operand_value(rush_tensor *t);
// A list with the call's value for each parameter of its op.
PyObject *py_call_values(const rush_call *c);
// A callable with this one overload, which must last for good (functions.c).
PyObject *py_function_of(const rush_op_entry *entry);
// The object that owns a generator; None for NULL (random.c).
PyObject *py_find_generator(const rush_generator *g);

// ---- Interception (interception.c)

// Calls go by the interceptor while there are modes, or tensors with a __torch_dispatch__. This counts them.
void py_count_overriders(int change);
// Calls a function of rushlight._aten.showing, and takes over the arguments. NULL means that an error is pending.
PyObject *py_call_dispatcher(const char *name, PyObject *arguments);
// Shows the modes a tensor that was made from Python's data, and returns what they make of it.
rush_tensor *py_lift_fresh(rush_tensor *t);
// While set, no mode or subclass sees this thread's calls. Returns the earlier setting.
bool py_suspend_dispatch(bool suspended);
bool py_is_dispatch_suspended(void);
// A view of all of t, which no mode has seen and so no object stands for yet.
rush_tensor *py_unseen_view(rush_tensor *t);

// ---- Subclasses with a __torch_dispatch__ (wrappers.c)

// For a new object of a subclass, which it takes over. NULL with an exception set.
PyObject *py_note_dispatcher(PyObject *object);
// As t loses its object.
static inline void py_detach_host(rush_tensor *t) {
    if (RUSH_UNLIKELY(t->host_dispatches)) py_count_overriders(-1);
    t->host_dispatches = false;
    t->host = NULL;
}
void py_copy_state(rush_tensor *to, const rush_tensor *from);

int py_add_signatures(PyObject *module), py_add_interception(PyObject *module), py_add_wrappers(PyObject *module);

// The value of an attribute, as Python would pass it (signatures.c).
PyObject *py_attribute_value(const rush_parameter *p, const void *attrs);
