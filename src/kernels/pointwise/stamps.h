// The macros that turn the formulas in this folder into ops.
//
// A pointwise op is a function NAME_value over `val`, and for each input a chain: a function that multiplies d by
// the partial derivative. The Jacobian is diagonal, so d may be a gradient or a tangent, and one rule serves both.
//
//     RUSH_CHAIN(function, operands)
//         `function` takes d and then the operands, which are what autograd saves. They are named from A, B, C
//         (the inputs) and Y (the output), as in the list below.
//     RUSH_CHEAP_CHAIN(function, operands)
//         The same, for one of two or three plain operations. The compiler would rather repeat it than keep its result.
//     RUSH_SLOPE(name, function)
//         In place of RUSH_CHAIN(function, A), where that is d times a slope which repeats most of the work of
//         NAME_value. Compiled code then computes the two in one loop.
//     RUSH_NARROW(name, ARITHMETIC or COMPARISON, expression)
//         Gives a binary op NAME_narrow_loops, for bools and integers of under 64 bits. `expression` is of `a` and `b`,
//         and is computed in an int32.
//     RUSH_UNARY(name, dtypes, chain, tags, fields...), RUSH_BINARY and RUSH_TERNARY with a chain per input
//         `dtypes` is a rush_promotion without its prefix, and `tags` are those of a signature (call/op.h). Three
//         chains are built in: `passes` (the derivative is 1), `flat` (it is 0) and `fixed` (there is none).
//     RUSH_PLAIN_BINARY
//         The same, for a single instruction that programs use everywhere. Its loop is unrolled.
//
// kernels/loops.c includes the formulas with `val` as a SIMD register, for the loops. ops/pointwise/primitives.c
// includes them with `val` as a tensor, for the descriptors and to differentiate a chain again. Each defines the STAMP_
// macros. Formulas use only v_ functions, which exist in both worlds.
#pragma once

#define FORMULA static inline __attribute__((always_inline, unused)) val

// For each list of operands: how many arguments the chain takes, and what it saves.
#define OPERANDS_NOTHING 1, 0
#define OPERANDS_A 2, RUSH_IN(0)
#define OPERANDS_B 2, RUSH_IN(1)
#define OPERANDS_C 2, RUSH_IN(2)
#define OPERANDS_Y 2, RUSH_OUT(0)
#define OPERANDS_AB 3, RUSH_IN(0) | RUSH_IN(1)
#define OPERANDS_AC 3, RUSH_IN(0) | RUSH_IN(2)
#define OPERANDS_BC 3, RUSH_IN(1) | RUSH_IN(2)
#define OPERANDS_BY 3, RUSH_IN(1) | RUSH_OUT(0)
#define OPERANDS_ABC 4, RUSH_IN(0) | RUSH_IN(1) | RUSH_IN(2)

#define APPLY_1(f, x) f(x[0])
#define APPLY_2(f, x) f(x[0], x[1])
#define APPLY_3(f, x) f(x[0], x[1], x[2])
#define APPLY_4(f, x) f(x[0], x[1], x[2], x[3])

#define RUSH_CHAIN_(function, count_and_saves, cost) STAMP_CHAIN(function, count_and_saves, cost)
#define RUSH_CHAIN(function, operands) RUSH_CHAIN_(function, OPERANDS_##operands, 2)
#define RUSH_CHEAP_CHAIN(function, operands) RUSH_CHAIN_(function, OPERANDS_##operands, 0)
#define RUSH_SLOPE(name, function) STAMP_SLOPE(name, function)
#define RUSH_NARROW(name, kind, expression) STAMP_NARROW(name, kind, expression)

#define RUSH_UNARY(name, dtypes, a, ...) STAMP_OP(name, 1, dtypes, a, fixed, fixed, __VA_ARGS__)
#define RUSH_BINARY(name, dtypes, a, b, ...) STAMP_OP(name, 2, dtypes, a, b, fixed, __VA_ARGS__)
#define RUSH_PLAIN_BINARY(name, dtypes, a, b, ...) STAMP_PLAIN_OP(name, 2, dtypes, a, b, fixed, __VA_ARGS__)
#define RUSH_TERNARY(name, dtypes, a, b, c, ...) STAMP_OP(name, 3, dtypes, a, b, c, __VA_ARGS__)

#define STAMP_PLAIN_OP STAMP_OP  // wherever no loop is made
