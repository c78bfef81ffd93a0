// Checks and dtype rules that many ops share.
#include "call/common.h"

#include <stdio.h>

// A lesser kind of operand has a say only if it is of a higher category. A complex one leaves a float its precision.
static rush_dtype outrank(rush_dtype greater, rush_dtype lesser) {
    if (!greater || !lesser) return greater ? greater : lesser;
    if (rush_is_complex(lesser) && rush_is_float(greater))
        return greater == RUSH_FLOAT16 ? RUSH_COMPLEX32 : rush_complex_dtype(greater);
    return rush_dtypes[lesser].category > rush_dtypes[greater].category ? lesser : greater;
}

rush_dtype rush_result_type(rush_tensor *const *operands, int count) {
    enum { DIMENSIONED, ZERO_D, NUMBER };
    rush_dtype of[3] = {RUSH_AUTO, RUSH_AUTO, RUSH_AUTO};
    for (int i = 0; i < count; i++) {
        const rush_tensor *t = operands[i];
        int kind = t->ndim ? DIMENSIONED : t->is_number ? NUMBER : ZERO_D;
        rush_dtype dtype = t->is_number ? rush_number_dtype(t) : t->dtype;
        of[kind] = !of[kind] || of[kind] == dtype ? dtype : rush_promote_types(of[kind], dtype);
    }
    return outrank(of[DIMENSIONED], outrank(of[ZERO_D], of[NUMBER]));
}

bool rush_require_fits(const rush_tensor *number, rush_dtype dtype) {
    if (!number->is_number && !number->ndim && rush_is_complex(number->dtype) && rush_is_dtype(dtype) &&
        !rush_is_complex(dtype))
        return RUSH_REQUIRE(false, "a complex value can't be converted to %s without overflow",
                            rush_dtypes[dtype].name);
    if (!number->is_number || number->dtype == dtype || dtype == RUSH_BOOL || !rush_is_dtype(dtype)) return true;
    if (rush_is_complex(number->dtype) && !rush_is_complex(dtype) &&
        !RUSH_REQUIRE(((const double *)rush_read(number))[1] == 0,
                      "a complex value can't be converted to %s without overflow", rush_dtypes[dtype].name))
        return false;
    double value = rush_first_double(number), highest = rush_dtypes[dtype].highest;
    double lowest =
        dtype == RUSH_UINT8 && number->dtype == RUSH_INT64 ? -highest : rush_dtypes[dtype].lowest;  // -1 is 255
    return RUSH_REQUIRE((value >= lowest && value <= highest) || (rush_is_inexact(dtype) && !isfinite(value)),
                        "the value %g can't be converted to %s without overflow", value, rush_dtypes[dtype].name);
}

int rush_choice(const char *name, const char *text, const char *const *choices, rush_error_kind kind) {
    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) return i;
    }
    char list[200];
    for (int i = 0, used = 0; choices[i]; i++)
        used += snprintf(list + used, sizeof list - used, "%s'%s'", i ? ", " : "", choices[i]);
    rush_fail(kind, "'%s' is not a valid value for %s; use one of %s", text, name, list);
    return -1;
}

bool rush_infer_shape(rush_dims *shape, rush_ints asked, int64_t numel) {
    int unknown = -1;
    rush_set_dims(shape, asked);
    for (int d = 0; d < shape->count; d++) {
        if (shape->items[d] != -1) continue;
        if (!RUSH_REQUIRE(unknown < 0, "only one dimension of %s can be inferred", RUSH_SHOW(asked))) return false;
        shape->items[unknown = d] = 1;
    }
    int64_t known = rush_count_elements(rush_ints_of(shape));
    if (known < 0 || !RUSH_REQUIRE(unknown < 0 ? known == numel : known && numel % known == 0,
                                   "shape %s is invalid for an input of size %" PRId64, RUSH_SHOW(asked), numel))
        return false;
    if (unknown >= 0) shape->items[unknown] = numel / known;
    return true;
}

bool rush_same_attribute(const rush_parameter *p, const void *a, const void *b) {
    if (p->type == RUSH_INTS_PARAMETER) return rush_same_ints(*(const rush_ints *)a, *(const rush_ints *)b);
    if (p->type != RUSH_STR_PARAMETER) return memcmp(a, b, rush_attribute_size(p)) == 0;
    const char *x = *(const char *const *)a, *y = *(const char *const *)b;
    return x && y ? strcmp(x, y) == 0 : x == y;
}

bool rush_same_attributes(const rush_schema *s, const void *a, const void *b) {
    for (const rush_parameter *p = s->parameters; s->attrs_size && p < s->parameters + s->count; p++) {
        if (rush_is_attribute(p) && !rush_same_attribute(p, (const char *)a + p->place, (const char *)b + p->place))
            return false;
    }
    return true;
}

void rush_copy_last_input(const rush_call *c) { rush_copy_data(c->out[0], c->in[c->n_in - 1]); }
void rush_leave_as_is(const rush_call *c) {}
