/* Which instructions this CPU has. It is asked once, when the library is loaded. */
#include "rs_kernel.h"

#if defined(__x86_64__)
#include <cpuid.h>

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int detect(void) {
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* the registers that the system preserves */
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(saved, ymm_state)) return 0;
    if (!has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    unsigned avx512 =
        bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL | bit_AVX512IFMA;
    return has_all(saved, zmm_state) && has_all(b, avx512) && has_all(c, bit_AVX512VBMI) ? 2 : 1;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static int detect(void) {
    const unsigned long half_arithmetic = 3ul << 9; /* HWCAP_FPHP and HWCAP_ASIMDHP */
    return (getauxval(AT_HWCAP) & half_arithmetic) == half_arithmetic;
}

#else
static int detect(void) { return 0; }
#endif

static int level;

__attribute__((constructor)) static void detect_once(void) { level = detect(); }

int rs_cpu_level(void) { return level; }
