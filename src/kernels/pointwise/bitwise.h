// Pointwise ops on integers and bools. stamps.h explains the form.
// A shift by a negative count, or past the width, shifts everything out.

FORMULA bitwise_and_value(val a, val b) { return v_and(a, b); }
RUSH_NARROW(bitwise_and, ARITHMETIC, (a & b));
RUSH_BINARY(bitwise_and, INTEGERS, fixed, fixed, "inplace", .narrow_loops = bitwise_and_narrow_loops);

FORMULA bitwise_or_value(val a, val b) { return v_or(a, b); }
RUSH_NARROW(bitwise_or, ARITHMETIC, a | b);
RUSH_BINARY(bitwise_or, INTEGERS, fixed, fixed, "inplace", .narrow_loops = bitwise_or_narrow_loops);

FORMULA bitwise_xor_value(val a, val b) { return v_xor(a, b); }
RUSH_NARROW(bitwise_xor, ARITHMETIC, a ^ b);
RUSH_BINARY(bitwise_xor, INTEGERS, fixed, fixed, "inplace", .narrow_loops = bitwise_xor_narrow_loops);

FORMULA bitwise_left_shift_value(val a, val b) { return v_shift_left(a, b); }
RUSH_NARROW(bitwise_left_shift, ARITHMETIC, (uint32_t)b < 32 ? (int32_t)((uint32_t)a << b) : 0);
RUSH_BINARY(bitwise_left_shift, INTEGERS, fixed, fixed, "inplace", .narrow_loops = bitwise_left_shift_narrow_loops);

FORMULA bitwise_right_shift_value(val a, val b) { return v_shift_right(a, b); }
RUSH_NARROW(bitwise_right_shift, ARITHMETIC, a >> ((uint32_t)b < 32 ? b : 31));
RUSH_BINARY(bitwise_right_shift, INTEGERS, fixed, fixed, "inplace", .narrow_loops = bitwise_right_shift_narrow_loops);
