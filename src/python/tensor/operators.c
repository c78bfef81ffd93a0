// Tensor's operators. They skip argument parsing and go straight to the op.
#include "python/binding.h"
#include "call/autocast.h"

typedef rush_tensor *binary_op(rush_tensor *, rush_tensor *);

// As in PyTorch, arithmetic with an array is left to NumPy, which does it if the tensor is on the left. Were we to take
// `array + tensor`, then `array += tensor` would come here too, and never write the array. PyTorch takes only
// `array / tensor`.
static int operand(PyObject *o, bool takes_array, rush_tensor **t) {
    int converted = py_as_operand(o, t);
    if (converted || !takes_array || !py_is_numpy(o, "ndarray")) return converted;
    return (*t = py_copy_array(o, RUSH_AUTO)) ? 1 : -1;
}

// What an override is told was called: a method of the left operand or, if that is no tensor, one of the right. The
// recorder is told the function of Python's module `operator`.
typedef struct {
    const char *method, *reflected, *function;
} spelling;

static PyObject *overridden(const spelling *names, PyObject *left, PyObject *right) {
    if (py_only_records((PyObject *[]){left, right}, 2))
        return py_record_operator(names->function, (PyObject *[]){left, right}, 2);
    bool is_reflected = !py_is_tensor(left);
    PyObject *self = is_reflected ? right : left, *other = is_reflected ? left : right;
    other = py_is_numpy(other, "ndarray") ? py_wrap(py_copy_array(other, RUSH_AUTO)) : Py_NewRef(other);
    PyObject *result = other && !rush_pending() ? py_override_member(is_reflected ? names->reflected : names->method,
                                                                     (PyObject *[]){self, other}, 2)
                                                : NULL;
    Py_XDECREF(other);
    return result;
}

static inline PyObject *binary(binary_op *op, const spelling *names, PyObject *left, PyObject *right,
                               bool takes_arrays) {
    rush_scope scope = rush_open();
    rush_tensor *a, *b;
    int converted = operand(left, takes_arrays || op == rush_div, &a);
    if (converted > 0) converted = operand(right, takes_arrays, &b);
    if (converted < 0) return py_finish_object(scope, NULL);
    if (!converted && !(py_is_tensor(left) && py_holds_override(&right, 1)))
        return py_finish_object(scope, Py_NewRef(Py_NotImplemented));
    if (!converted || py_is_overridden((PyObject *[]){left, right}, 2))
        return py_finish_object(scope, overridden(names, left, right));
    return py_finish(scope, op(a, b));
}

#define BINARY(name, word, reflected)                                       \
    static PyObject *name##_slot(PyObject *left, PyObject *right) {         \
        static const spelling names = {#name, reflected, "__" #word "__"};  \
        return binary(rush_##name, &names, left, right, false);             \
    }                                                                       \
    static PyObject *name##_inplace_slot(PyObject *left, PyObject *right) { \
        static const spelling names = {#name "_", NULL, "__i" #word "__"};  \
        return binary(rush_##name##_, &names, left, right, false);          \
    }

BINARY(add, add, "add")
BINARY(sub, sub, "__rsub__")
BINARY(mul, mul, "mul")
BINARY(div, truediv, "__rtruediv__")
BINARY(floor_divide, floordiv, "__rfloordiv__")
BINARY(remainder, mod, "__rmod__")
BINARY(pow, pow, "__rpow__")
BINARY(bitwise_and, and, "bitwise_and")
BINARY(bitwise_or, or, "bitwise_or")
BINARY(bitwise_xor, xor, "bitwise_xor")
BINARY(bitwise_left_shift, lshift, "__rlshift__")
BINARY(bitwise_right_shift, rshift, "__rrshift__")

static rush_tensor *matmul(rush_tensor *a, rush_tensor *b) {
    rush_tensor *inputs[] = {a, b};
    return !rush_autocast_half || rush_autocast(&(rush_call){&rush_op_matmul, inputs, 2})
               ? rush_matmul(inputs[0], inputs[1])
               : NULL;
}
static PyObject *matmul_slot(PyObject *left, PyObject *right) {
    static const spelling names = {"matmul", "__rmatmul__", "matmul"};
    return binary(matmul, &names, left, right, false);
}

static PyObject *power(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return modulus == Py_None ? pow_slot(base, exponent) : Py_NewRef(Py_NotImplemented);
}
static PyObject *power_inplace(PyObject *base, PyObject *exponent, PyObject *unused) {
    return pow_inplace_slot(base, exponent);
}

static PyObject *compare(PyObject *self, PyObject *other, int how) {
    static binary_op *const ops[] = {[Py_LT] = rush_lt, [Py_LE] = rush_le, [Py_EQ] = rush_eq,
                                     [Py_NE] = rush_ne, [Py_GT] = rush_gt, [Py_GE] = rush_ge};
    static const spelling names[] = {[Py_LT] = {"lt", NULL, "lt"}, [Py_LE] = {"le", NULL, "le"},
                                     [Py_EQ] = {"eq", NULL, "eq"}, [Py_NE] = {"ne", NULL, "ne"},
                                     [Py_GT] = {"gt", NULL, "gt"}, [Py_GE] = {"ge", NULL, "ge"}};
    return binary(ops[how], &names[how], self, other, true);
}

static PyObject *unary(rush_tensor *(*op)(rush_tensor *), const char *method, PyObject *self) {
    if (py_is_overridden(&self, 1))
        return (py_only_records(&self, 1) ? py_record_operator : py_override_member)(method, &self, 1);
    rush_scope scope = rush_open();
    return py_finish(scope, op(py_unwrap(self)));
}

static PyObject *negative(PyObject *self) { return unary(rush_neg, "neg", self); }
static PyObject *absolute(PyObject *self) { return unary(rush_abs, "abs", self); }
static PyObject *positive(PyObject *self) { return Py_NewRef(self); }

static PyObject *invert(PyObject *self) {
    rush_tensor *t = py_unwrap(self);
    return rush_is_float(t->dtype)
               ? PyErr_Format(PyExc_TypeError, "~ needs an integer or bool tensor, not %s", RUSH_DTYPE(t))
               : unary(rush_bitwise_not, "__invert__", self);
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
