// Picks the kernels for this CPU, once, when the library loads.
#include <stdlib.h>

#include "kernels/kernels.h"

#define INSTANCES(isa, name) name##_##isa##_f32, name##_##isa##_f64, name##_##isa##_i64
#define DECLARE(isa, unused) extern const rush_kernel_set INSTANCES(isa, rush_kernels);
#define ROW(isa, name) {&name##_##isa##_f32, &name##_##isa##_f64, &name##_##isa##_i64},
#define FACTS(isa, unused) {#isa, FLAGS_##isa, RUSH_VECTOR_SHAPE(isa)},

// As in cmake/Library.cmake.
#define FLAGS_scalar ""
#define FLAGS_neon ""
#define FLAGS_simd128 "-msimd128"
#define FLAGS_avx2 "-mavx2 -mfma -mprfchw"
#define FLAGS_avx512 "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprfchw -mprefer-vector-width=512"

RUSH_EACH_ISA(DECLARE, )
const rush_kernel_set *const rush_kernel_sets[RUSH_ISAS][RUSH_ELEMENT_TYPES] = {RUSH_EACH_ISA(ROW, rush_kernels)};
const rush_isa_facts rush_isas[RUSH_ISAS] = {RUSH_EACH_ISA(FACTS, )};

int rush_isa_row;
static const char *refused;

// Each row needs all that the rows before it need.
static int best_row(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return 1;
#endif
    return RUSH_ISAS - 1;
}

bool rush_use_isa(const char *name) {
    for (int row = best_row(); row >= 0; row--) {
        if (strcmp(name, rush_isas[row].name) == 0) {
            rush_isa_row = row;
            return true;
        }
    }
    return false;
}

__attribute__((constructor)) static void choose(void) {
    const char *asked = getenv("RUSHLIGHT_ISA");
    rush_isa_row = best_row();
    if (asked && *asked && !rush_use_isa(asked)) refused = asked;
}

const char *rush_isa(void) {
    if (refused)
        rush_fail(RUSH_VALUE_ERROR, "RUSHLIGHT_ISA is '%s', which this CPU can't run; its best is '%s'", refused,
                  rush_isas[best_row()].name);
    return rush_isas[rush_isa_row].name;
}
