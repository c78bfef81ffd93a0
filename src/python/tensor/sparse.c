// Layouts, and the questions that a sparse tensor answers.
#include "python/binding.h"

int py_as_layout(PyObject *o, rush_layout *layout) {
    for (int i = 0; i < RUSH_LENGTH(py_values.layouts); i++) {
        if (o != py_values.layouts[i]) continue;
        *layout = (rush_layout)i;
        return 1;
    }
    return 0;
}

// A factory of zeros has an .on_sparse, and needs no memory. Any other's result is converted.
rush_tensor *py_run_factory_in(rush_call *c, py_device device, rush_layout layout) {
    if (c->n_in || !c->op->on_sparse || layout == RUSH_STRIDED) {
        rush_tensor *made = py_run_factory(c, device);
        return rush_get_layout(made) == layout ? made : rush_to_layout(made, layout);
    }
    if (!RUSH_CHECK(py_or_default(device) != PY_META && !c->dest, RUSH_NOT_IMPLEMENTED,
                    "a sparse tensor can't be made on the meta device, or with out="))
        return NULL;
    const rush_tensor *outline = py_run_factory(c, PY_META);
    return outline ? rush_sparse_zeros(rush_shape_of(outline), outline->dtype, layout) : NULL;
}

PyObject *py_tensor_nnz(PyObject *self, PyObject *unused) {
    const int64_t count = rush_nnz(py_unwrap(self));
    return rush_pending() ? py_raise() : PyLong_FromLongLong(count);
}

PyObject *py_tensor_is_coalesced(PyObject *self, PyObject *unused) {
    const bool is_coalesced = rush_is_coalesced(py_unwrap(self));
    return rush_pending() ? py_raise() : PyBool_FromLong(is_coalesced);
}
