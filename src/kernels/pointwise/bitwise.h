// Pointwise ops on integers and bools. stamps.h explains the form.

FORMULA bitwise_and_value(val a, val b) { return v_and(a, b); }
RUSH_BINARY(bitwise_and, INTEGERS, fixed, fixed, "inplace");

FORMULA bitwise_or_value(val a, val b) { return v_or(a, b); }
RUSH_BINARY(bitwise_or, INTEGERS, fixed, fixed, "inplace");

FORMULA bitwise_xor_value(val a, val b) { return v_xor(a, b); }
RUSH_BINARY(bitwise_xor, INTEGERS, fixed, fixed, "inplace");

FORMULA bitwise_left_shift_value(val a, val b) { return v_shift_left(a, b); }
RUSH_BINARY(bitwise_left_shift, INTEGERS, fixed, fixed, "inplace");

FORMULA bitwise_right_shift_value(val a, val b) { return v_shift_right(a, b); }
RUSH_BINARY(bitwise_right_shift, INTEGERS, fixed, fixed, "inplace");
