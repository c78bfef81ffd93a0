// Instructions that only some CPUs of an ISA have. A driver asks rush_may_use, and tells its kernel in the arguments.
#pragma once

enum {
    RUSH_INTEGER_DOTS = 1,   // AVX-VNNI with avx2, AVX512-VNNI with avx512, and SDOT with neon
    RUSH_BFLOAT16_DOTS = 2,  // AVX512-BF16 with avx512, and BFDOT with neon. The other ISAs can emulate it, for tests
};

// Those of this CPU that go with the ISA in use. rush_use_isa sets them.
extern unsigned rush_isa_extensions;
