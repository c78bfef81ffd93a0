// The optional instructions of an AArch64 CPU, which only the system can tell. One that isn't named here says none.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#if defined(__linux__)
#include <sys/auxv.h>

static inline bool rush_has_arm_integer_dots(void) { return getauxval(AT_HWCAP) >> 20 & 1; }
static inline bool rush_has_arm_bfloat16(void) { return getauxval(AT_HWCAP2) >> 14 & 1; }
#elif defined(__APPLE__)
#include <sys/sysctl.h>

static inline bool rush_is_sysctl_set(const char *name) {
    int value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 && value;
}
static inline bool rush_has_arm_integer_dots(void) { return rush_is_sysctl_set("hw.optional.arm.FEAT_DotProd"); }
static inline bool rush_has_arm_bfloat16(void) { return rush_is_sysctl_set("hw.optional.arm.FEAT_BF16"); }
#else
static inline bool rush_has_arm_integer_dots(void) { return false; }
static inline bool rush_has_arm_bfloat16(void) { return false; }
#endif
