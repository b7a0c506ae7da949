// Asks an x86-64 CPU, and the system that saves its registers, which build of the kernel can run.
#include "kernel.h"

#if defined(__x86_64__)
#include <cpuid.h>

static int has(uint32_t features, uint32_t wanted) { return (features & wanted) == wanted; }

// 0 for baseline x86-64, 1 with AVX2, 2 with AVX-512 too.
EXPORT int32_t x86_level(void) {
    uint32_t eax, ebx, ecx, edx, saved;
    __cpuid(1, eax, ebx, ecx, edx);
    if (!has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return 0;
    if (!has(saved, 0x06) || !has(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    uint32_t avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    return has(saved, 0xE6) && has(ebx, avx512) ? 2 : 1;
}
#endif
