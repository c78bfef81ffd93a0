// The table of dtypes, and promotion between two of them.
#include "base/dtype.h"

#include <float.h>

#include "base/upcalls.h"

const rush_dtype_info rush_dtypes[RUSH_DTYPE_END] = {
    [RUSH_AUTO] = {"auto", "", 0, RUSH_LOGICAL, RUSH_AUTO, 0, 0},
    [RUSH_BOOL] = {"bool", "BOOL", 1, RUSH_LOGICAL, RUSH_INT64, 0, 1},
    [RUSH_UINT8] = {"uint8", "U8", 1, RUSH_INTEGRAL, RUSH_INT64, 0, UINT8_MAX},
    [RUSH_INT8] = {"int8", "I8", 1, RUSH_INTEGRAL, RUSH_INT64, INT8_MIN, INT8_MAX},
    [RUSH_INT16] = {"int16", "I16", 2, RUSH_INTEGRAL, RUSH_INT64, INT16_MIN, INT16_MAX},
    [RUSH_INT32] = {"int32", "I32", 4, RUSH_INTEGRAL, RUSH_INT64, INT32_MIN, INT32_MAX},
    [RUSH_INT64] = {"int64", "I64", 8, RUSH_INTEGRAL, RUSH_INT64, -0x1p63, 0x1p63},
    [RUSH_FLOAT16] = {"float16", "F16", 2, RUSH_FLOATING, RUSH_FLOAT32, -65504, 65504},
    [RUSH_BFLOAT16] = {"bfloat16", "BF16", 2, RUSH_FLOATING, RUSH_FLOAT32, -0x1.fep127, 0x1.fep127},
    [RUSH_FLOAT32] = {"float32", "F32", 4, RUSH_FLOATING, RUSH_FLOAT32, -FLT_MAX, FLT_MAX},
    [RUSH_FLOAT64] = {"float64", "F64", 8, RUSH_FLOATING, RUSH_FLOAT64, -DBL_MAX, DBL_MAX},
    [RUSH_COMPLEX64] = {"complex64", "C64", 8, RUSH_COMPLEX, RUSH_COMPLEX64, -FLT_MAX, FLT_MAX},
    [RUSH_COMPLEX128] = {"complex128", "C128", 16, RUSH_COMPLEX, RUSH_COMPLEX128, -DBL_MAX, DBL_MAX},
    [RUSH_COMPLEX32] = {"complex32", "C32", 4, RUSH_COMPLEX, RUSH_COMPLEX32, -65504, 65504, .wide = RUSH_COMPLEX64},
    [RUSH_UINT16] = {"uint16", "U16", 2, RUSH_INTEGRAL, RUSH_UINT16, 0, UINT16_MAX, .wide = RUSH_INT64},
    [RUSH_UINT32] = {"uint32", "U32", 4, RUSH_INTEGRAL, RUSH_UINT32, 0, UINT32_MAX, .wide = RUSH_INT64},
    [RUSH_UINT64] = {"uint64", "U64", 8, RUSH_INTEGRAL, RUSH_UINT64, 0, 0x1p64, .wide = RUSH_INT64},
    [RUSH_FLOAT8_E4M3FN] = {"float8_e4m3fn", "F8_E4M3", 1, RUSH_FLOATING, RUSH_FLOAT8_E4M3FN, -448, 448,
                            .wide = RUSH_FLOAT32},
    [RUSH_FLOAT8_E5M2] = {"float8_e5m2", "F8_E5M2", 1, RUSH_FLOATING, RUSH_FLOAT8_E5M2, -57344, 57344,
                          .wide = RUSH_FLOAT32},
    [RUSH_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", "F8_E4M3FNUZ", 1, RUSH_FLOATING, RUSH_FLOAT8_E4M3FNUZ, -240, 240,
                              .wide = RUSH_FLOAT32},
    [RUSH_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", "F8_E5M2FNUZ", 1, RUSH_FLOATING, RUSH_FLOAT8_E5M2FNUZ, -57344, 57344,
                              .wide = RUSH_FLOAT32},
    [RUSH_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", "F8_E8M0", 1, RUSH_FLOATING, RUSH_FLOAT8_E8M0FNU, 0, 0x1p127,
                             .wide = RUSH_FLOAT32},
};

static _Atomic rush_dtype default_dtype = RUSH_FLOAT32;

const char *rush_dtype_name(rush_dtype dtype) { return rush_is_dtype(dtype) ? rush_dtypes[dtype].name : "none"; }
size_t rush_dtype_size(rush_dtype dtype) { return rush_is_dtype(dtype) ? rush_dtypes[dtype].size : 0; }
rush_dtype rush_default_dtype(void) { return atomic_load_explicit(&default_dtype, memory_order_relaxed); }

void rush_set_default_dtype(rush_dtype dtype) {
    if (!RUSH_CHECK(rush_is_dtype(dtype) && rush_is_float(dtype) && !rush_is_stored(dtype), RUSH_TYPE_ERROR,
                    "set_default_dtype: the default must be floating point, of at least 16 bits, not %s",
                    rush_dtype_name(dtype)))
        return;
    rush_compile_upcalls.flush_all();
    default_dtype = dtype;
}

rush_dtype rush_promote_types(rush_dtype a, rush_dtype b) {
    if (a == b || !rush_is_dtype(b)) return a;
    if (!rush_is_dtype(a)) return b;
    const rush_dtype_info *x = &rush_dtypes[a], *y = &rush_dtypes[b];
    // A dtype that is only stored gives way to its wide one, unless the other has no say.
    const bool both_inexact = rush_is_inexact(a) && rush_is_inexact(b);
    if (rush_is_stored(a) && (x->category == y->category || both_inexact)) return rush_promote_types(x->wide, b);
    if (rush_is_stored(b) && (x->category == y->category || both_inexact)) return rush_promote_types(a, y->wide);
    if ((rush_is_complex(a) && b == RUSH_FLOAT64) || (rush_is_complex(b) && a == RUSH_FLOAT64)) return RUSH_COMPLEX128;
    if (x->category != y->category) return x->category > y->category ? a : b;
    if (x->size != y->size) return x->size > y->size ? a : b;
    return x->category == RUSH_FLOATING ? RUSH_FLOAT32 : RUSH_INT16;  // the two halves; uint8 with int8
}
