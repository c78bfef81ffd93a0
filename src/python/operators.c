// Tensor's operators. They skip argument parsing and go straight to the op.
#include "python/binding.h"

typedef rush_tensor *binary_op(rush_tensor *, rush_tensor *);

static int operand(PyObject *o, rush_tensor **t) {
    int converted = py_as_operand(o, t);
    if (converted || !py_is_numpy(o, "ndarray")) return converted;
    return (*t = py_copy_array(o)) ? 1 : -1;
}

static inline PyObject *binary(binary_op *op, PyObject *left, PyObject *right) {
    rush_scope scope = rush_open();
    rush_tensor *a, *b;
    int converted = operand(left, &a);
    if (converted > 0) converted = operand(right, &b);
    return converted > 0 ? py_finish(scope, op(a, b))
                         : py_finish_object(scope, converted ? NULL : Py_NewRef(Py_NotImplemented));
}

#define BINARY(name)                                                                                           \
    static PyObject *name##_slot(PyObject *left, PyObject *right) { return binary(rush_##name, left, right); } \
    static PyObject *name##_inplace_slot(PyObject *left, PyObject *right) {                                    \
        return binary(rush_##name##_, left, right);                                                            \
    }

BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)
BINARY(floor_divide)
BINARY(remainder)
BINARY(pow)
BINARY(bitwise_and)
BINARY(bitwise_or)
BINARY(bitwise_xor)
BINARY(bitwise_left_shift)
BINARY(bitwise_right_shift)

static PyObject *matmul_slot(PyObject *left, PyObject *right) { return binary(rush_matmul, left, right); }

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return modulus == Py_None ? pow_slot(base, exponent) : Py_NewRef(Py_NotImplemented);
}
static PyObject *power_inplace(PyObject *base, PyObject *exponent, PyObject *unused) {
    return pow_inplace_slot(base, exponent);
}

static PyObject *compare(PyObject *self, PyObject *other, int how) {
    static binary_op *const ops[] = {[Py_LT] = rush_lt, [Py_LE] = rush_le, [Py_EQ] = rush_eq,
                                     [Py_NE] = rush_ne, [Py_GT] = rush_gt, [Py_GE] = rush_ge};
    return binary(ops[how], self, other);
}

static PyObject *unary(rush_tensor *(*op)(rush_tensor *), PyObject *self) {
    rush_scope scope = rush_open();
    return py_finish(scope, op(py_unwrap(self)));
}

static PyObject *negative(PyObject *self) { return unary(rush_neg, self); }
static PyObject *absolute(PyObject *self) { return unary(rush_abs, self); }
static PyObject *positive(PyObject *self) { return Py_NewRef(self); }

static PyObject *invert(PyObject *self) {
    rush_tensor *t = py_unwrap(self);
    return rush_is_float(t->dtype)
               ? PyErr_Format(PyExc_TypeError, "~ needs an integer or bool tensor, not %s", RUSH_DTYPE(t))
               : unary(rush_bitwise_not, self);
}

#define SLOTS(slot, name) \
    {Py_nb_##slot, name##_slot}, { Py_nb_inplace_##slot, name##_inplace_slot }

const PyType_Slot py_operator_slots[] = {
    SLOTS(add, add),
    SLOTS(subtract, sub),
    SLOTS(multiply, mul),
    SLOTS(true_divide, div),
    SLOTS(floor_divide, floor_divide),
    SLOTS(remainder, remainder),
    SLOTS(and, bitwise_and),
    SLOTS(or, bitwise_or),
    SLOTS(xor, bitwise_xor),
    SLOTS(lshift, bitwise_left_shift),
    SLOTS(rshift, bitwise_right_shift),
    {Py_nb_power, power},
    {Py_nb_inplace_power, power_inplace},
    {Py_nb_matrix_multiply, matmul_slot},
    {Py_nb_negative, negative},
    {Py_nb_positive, positive},
    {Py_nb_absolute, absolute},
    {Py_nb_invert, invert},
    {Py_tp_richcompare, compare},
    {0},
};
