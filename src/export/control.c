// The constructs that decide: arithmetic on sizes, guards, cond and while_loop.
#include "export/program.h"
#include "call/common.h"
#include "compile/rolling/rolling.h"

#define CONSTRUCT(name, ...) const rush_construct rush_##name##_construct = {__VA_ARGS__}

static rush_list one(rush_tensor *t) { return rush_keep(RUSH_LIST(t)); }

// ---- Numbers

static rush_list size(const rush_construct_call *c) {
    rush_tensor *t = c->in.items[0];
    if (!RUSH_CHECK(t, RUSH_VALUE_ERROR, "size: the tensor is None")) return (rush_list){0};
    return one(rush_integer(c->options.count ? rush_size(t, c->options.items[0]) : t->numel));
}
CONSTRUCT(size, "sym_size", 1, 0, 0, size, .is_pure = true);

static rush_list item(const rush_construct_call *c) {
    rush_tensor *t = c->in.items[0];
    rush_dtype dtype = rush_dtype_of(t);
    return one(rush_is_inexact(dtype) ? rush_number(rush_item(t))
               : dtype == RUSH_BOOL   ? rush_boolean(rush_item_int(t))
                                      : rush_integer(rush_item_int(t)));
}
CONSTRUCT(item, "sym_item", 1, 0, 0, item, .is_pure = true);

// Python's operators. Those from NEG on take one operand.
enum { ADD, SUB, MUL, TRUEDIV, FLOORDIV, MOD, POW, MIN, MAX, EQ, NE, LT, LE, GT, GE, NEG, FLOOR, CEIL, TRUNC, FLOAT };

static rush_tensor *on_integers(int how, int64_t a, int64_t b) {
    if (!RUSH_REQUIRE(b || (how != FLOORDIV && how != MOD), "a size is divided by zero")) return NULL;
    int64_t result = 0, remainder = (how != FLOORDIV && how != MOD) || b == -1 ? 0 : a % b;
    bool rounds_up = remainder && (remainder < 0) != (b < 0), overflows = false;
    switch (how) {
        case ADD: overflows = __builtin_add_overflow(a, b, &result); break;
        case SUB: overflows = __builtin_sub_overflow(a, b, &result); break;
        case MUL: overflows = __builtin_mul_overflow(a, b, &result); break;
        case NEG: overflows = __builtin_sub_overflow((int64_t)0, a, &result); break;
        case FLOORDIV: result = b == -1 ? -a : a / b - rounds_up; break;
        case MOD: result = remainder + (rounds_up ? b : 0); break;
        case POW:
            result = 1;
            for (int64_t n = b > 64 ? 64 + b % 2 : b; n > 0; n--)
                overflows |= __builtin_mul_overflow(result, a, &result);
            break;
        case MIN: result = rush_smaller(a, b); break;
        case MAX: result = rush_larger(a, b); break;
        case EQ ... GE: return rush_boolean((bool[]){a == b, a != b, a<b, a <= b, a> b, a >= b}[how - EQ]);
        default: result = a;
    }
    return RUSH_REQUIRE(!overflows, "arithmetic on a size overflows int64") ? rush_integer(result) : NULL;
}

static rush_tensor *on_floats(int how, double a, double b) {
    if (!RUSH_REQUIRE(b != 0 || how < TRUEDIV || how > MOD, "a size is divided by zero")) return NULL;
    double whole = how == FLOOR ? floor(a) : how == CEIL ? ceil(a) : trunc(a), remainder = fmod(a, b);
    remainder += remainder != 0 && (remainder < 0) != (b < 0) ? b : 0;
    switch (how) {
        case ADD ... MAX:
            return rush_number((double[]){a + b, a - b, a * b, a / b, round((a - remainder) / b), remainder, pow(a, b),
                                          b < a ? b : a, b > a ? b : a}[how]);
        case EQ ... GE: return rush_boolean((bool[]){a == b, a != b, a<b, a <= b, a> b, a >= b}[how - EQ]);
        case FLOOR ... TRUNC:
            return RUSH_REQUIRE(fabs(whole) < 0x1p63, "%g can't be a size", a) ? rush_integer((int64_t)whole) : NULL;
        default: return rush_number(how == NEG ? -a : a);
    }
}

// The text names the operator.
static rush_list scalar(const rush_construct_call *c) {
    int how = RUSH_CHOICE("the operator", c->text ? c->text : "", RUSH_RUNTIME_ERROR, "add", "sub", "mul", "truediv",
                          "floordiv", "mod", "pow", "min", "max", "eq", "ne", "lt", "le", "gt", "ge", "neg", "floor",
                          "ceil", "trunc", "float");
    rush_tensor *a = c->in.items[0], *b = how < NEG ? rush_at(c->in, 1) : a;
    if (how < 0 || !RUSH_REQUIRE(a && b && a->is_number && b->is_number, "arithmetic on sizes needs numbers"))
        return (rush_list){0};
    bool floats = rush_is_inexact(a->dtype) || rush_is_inexact(b->dtype) || how == TRUEDIV || how == FLOAT ||
                  (how == POW && rush_first_integer(b) < 0);
    return one(floats ? on_floats(how, rush_item(a), rush_item(b))
                      : on_integers(how, rush_item_int(a), rush_item_int(b)));
}
CONSTRUCT(scalar, "sym_op", 1, 0, 0, scalar, .is_pure = true);

// The text says what was assumed.
static rush_list guard(const rush_construct_call *c) {
    (void)RUSH_REQUIRE(rush_item(c->in.items[0]) != 0, "the inputs break a guard of the exported Program: %s",
                       c->text ? c->text : "");
    return (rush_list){0};
}
CONSTRUCT(guard, "guard", 1, 0, 0, guard);

// ---- Control flow

// On meta tensors, which only try out shapes, either answer will do.
static bool decide(const char *name, rush_tensor *predicate, bool otherwise) {
    const char *outer = rush_begin_op(name);
    bool answer = RUSH_REQUIRE(rush_numel(predicate) == 1, "the predicate must have one element, not shape %s",
                               RUSH_SHOW(rush_shape(predicate))) &&
                  (rush_is_meta(predicate) ? otherwise : rush_item(predicate) != 0);
    rush_end_op(outer);
    return answer && !rush_pending();
}

// The predicate, and then the branches' operands.
static rush_list cond(const rush_construct_call *c) {
    return rush_call_back(&c->bodies[!decide("cond", c->in.items[0], true)],
                          (rush_list){c->in.items + 1, c->in.count - 1});
}
CONSTRUCT(cond, "cond", 1, 0, 2, cond);

static rush_list while_loop(const rush_construct_call *c) {
    rush_scope scope = rush_open();
    rush_list carried = rush_keep(c->in);
    for (rush_while_progress progress = {0};;) {
        rush_tensor *predicate = rush_at(rush_call_back(&c->bodies[0], carried), 0);
        if (rush_roll_while(&progress, c->bodies, predicate, &carried) || !decide("while_loop", predicate, false))
            break;
        if (rush_host.is_interrupted && rush_host.is_interrupted())
            rush_fail(RUSH_RUNTIME_ERROR, "while_loop was interrupted");
        carried = rush_leave_with_all(scope, rush_call_back(&c->bodies[1], carried));
        (void)RUSH_REQUIRE(carried.count == c->in.count, "while_loop: the body takes %d tensors but returns %d",
                           c->in.count, carried.count);
    }
    return rush_leave_with_all(scope, carried);
}
CONSTRUCT(while_loop, "while_loop", 0, 0, 2, while_loop);
