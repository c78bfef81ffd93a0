// Picks the kernels for this CPU, once, when the library loads.
#include <stdlib.h>

#include "kernels/extensions.h"
#include "kernels/kernels.h"
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include "base/platform/arm_features.h"
#endif

#define INSTANCES(isa, name) name##_##isa##_f32, name##_##isa##_f64, name##_##isa##_i64
#define DECLARE(isa, unused) extern const rush_kernel_set INSTANCES(isa, rush_kernels);
#define ROW(isa, name) {&name##_##isa##_f32, &name##_##isa##_f64, &name##_##isa##_i64},
#define FACTS(isa, unused) {#isa, FLAGS_##isa, RUSH_VECTOR_SHAPE(isa)},

// As in cmake/Library.cmake.
#ifdef __aarch64__
#define FLAGS_scalar "-fno-tree-ter"  // which clang passes over
#else
#define FLAGS_scalar ""
#endif
#define FLAGS_neon ""
#define FLAGS_simd128 "-msimd128"
#define FLAGS_avx2 "-mavx2 -mfma -mf16c -mprfchw"
#define FLAGS_avx512 "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprfchw -mprefer-vector-width=512"

RUSH_EACH_ISA(DECLARE, )
const rush_kernel_set *const rush_kernel_sets[RUSH_ISAS][RUSH_ELEMENT_TYPES] = {RUSH_EACH_ISA(ROW, rush_kernels)};
const rush_isa_facts rush_isas[RUSH_ISAS] = {RUSH_EACH_ISA(FACTS, )};

int rush_isa_row;
unsigned rush_isa_extensions;
static const char *refused;

#ifdef __x86_64__
enum { EAX, EBX, ECX, EDX };
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

// __builtin_cpu_supports would need the compiler's runtime library, and zig's finds no features on Windows.
static unsigned cpuid_word(unsigned leaf, unsigned subleaf, int word) {
    unsigned words[4];
    return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) ? words[word] : 0;
}

static bool has_cpuid_bit(unsigned leaf, unsigned subleaf, int word, int bit) {
    return cpuid_word(leaf, subleaf, word) >> bit & 1;
}
static bool has_all(unsigned word, unsigned bits) { return (word & bits) == bits; }

// Those that the system keeps when it switches threads.
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static unsigned extensions_of(int row) {
    const char *asked = getenv("RUSHLIGHT_ISA_EXTENSIONS");
    if (row == 0 || (asked && strcmp(asked, "0") == 0)) return 0;
#if defined(__x86_64__)
    if (row == 1) return has_cpuid_bit(7, 1, EAX, 4) ? RUSH_INTEGER_DOTS : 0;
    return (has_cpuid_bit(7, 0, ECX, 11) ? RUSH_INTEGER_DOTS : 0) |
           (has_cpuid_bit(7, 1, EAX, 5) ? RUSH_BFLOAT16_DOTS : 0);
#elif defined(__aarch64__)
    return (rush_has_arm_integer_dots() ? RUSH_INTEGER_DOTS : 0) | (rush_has_arm_bfloat16() ? RUSH_BFLOAT16_DOTS : 0);
#else
    return 0;
#endif
}

static void use_row(int row) {
    rush_isa_row = row;
    rush_isa_extensions = extensions_of(row);
}

// Each row needs all that the rows before it need.
static int best_row(void) {
#ifdef __x86_64__
    const unsigned fma = 1u << 12, xgetbv = 1u << 27, avx = 1u << 28, f16c = 1u << 29;
    const unsigned avx2 = 1u << 5, avx512 = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;  // F, DQ, BW and VL
    if (!has_all(cpuid_word(1, 0, ECX), fma | xgetbv | avx | f16c)) return 0;
    const unsigned features = cpuid_word(7, 0, EBX), saved = saved_registers();
    if (!has_all(features, avx2) || !has_all(saved, SAVES_YMM)) return 0;
    if (!has_all(features, avx512) || !has_all(saved, SAVES_ZMM)) return RUSH_ISAS > 1;
#endif
    return RUSH_ISAS - 1;
}

bool rush_use_isa(const char *name) {
    for (int row = best_row(); row >= 0; row--) {
        if (strcmp(name, rush_isas[row].name) == 0) {
            use_row(row);
            return true;
        }
    }
    return false;
}

__attribute__((constructor)) static void choose(void) {
    const char *asked = getenv("RUSHLIGHT_ISA");
    use_row(best_row());
    if (asked && *asked && !rush_use_isa(asked)) refused = asked;
}

const char *rush_isa(void) {
    if (refused)
        rush_fail(RUSH_VALUE_ERROR, "RUSHLIGHT_ISA is '%s', which this CPU can't run; its best is '%s'", refused,
                  rush_isas[best_row()].name);
    return rush_isas[rush_isa_row].name;
}
