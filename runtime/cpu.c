#include "runtime/cpu.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum {
    EAX,
    EBX,
    ECX,
    EDX
};

/* The registers that the operating system must save, as bits of XCR0. */
enum {
    ANY = 0,
    YMM = 0x6,
    ZMM = 0xe6,
    APX = 0x80000
};

/* Where CPUID reports each extension, and the register state that it needs. */
static const struct {
    const char *name;
    unsigned leaf;
    unsigned subleaf;
    int word;
    int bit;
    unsigned state;
} extensions[] = {
    {"sse3", 1, 0, ECX, 0, ANY},
    {"ssse3", 1, 0, ECX, 9, ANY},
    {"fma", 1, 0, ECX, 12, YMM},
    {"cx16", 1, 0, ECX, 13, ANY},
    {"sse4.1", 1, 0, ECX, 19, ANY},
    {"sse4.2", 1, 0, ECX, 20, ANY},
    {"movbe", 1, 0, ECX, 22, ANY},
    {"popcnt", 1, 0, ECX, 23, ANY},
    {"avx", 1, 0, ECX, 28, YMM},
    {"f16c", 1, 0, ECX, 29, YMM},
    {"bmi", 7, 0, EBX, 3, ANY},
    {"avx2", 7, 0, EBX, 5, YMM},
    {"bmi2", 7, 0, EBX, 8, ANY},
    {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},
    {"avx512ifma", 7, 0, EBX, 21, ZMM},
    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},
    {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512vbmi", 7, 0, ECX, 1, ZMM},
    {"avx512vbmi2", 7, 0, ECX, 6, ZMM},
    {"gfni", 7, 0, ECX, 8, ANY},
    {"avx512vnni", 7, 0, ECX, 11, ZMM},
    {"avx512bitalg", 7, 0, ECX, 12, ZMM},
    {"avx512vpopcntdq", 7, 0, ECX, 14, ZMM},
    {"avx512fp16", 7, 0, EDX, 23, ZMM},
    {"avxvnni", 7, 1, EAX, 4, YMM},
    {"avx512bf16", 7, 1, EAX, 5, ZMM},
    {"avxifma", 7, 1, EAX, 23, YMM},
    {"avxvnniint8", 7, 1, EDX, 4, YMM},
    {"avxneconvert", 7, 1, EDX, 5, YMM},
    {"avx10.1", 7, 1, EDX, 19, ZMM},
    {"egpr", 7, 1, EDX, 21, APX},
    {"lzcnt", 0x80000001, 0, ECX, 5, ANY},
    {"sse4a", 0x80000001, 0, ECX, 6, ANY},
    {"xop", 0x80000001, 0, ECX, 11, YMM},
    {"fma4", 0x80000001, 0, ECX, 16, YMM},
    {"tbm", 0x80000001, 0, ECX, 21, ANY},
};

static bool has_bit(unsigned leaf, unsigned subleaf, int word, int bit)
{
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[word] >> bit & 1;
}

static bool os_saves_registers(unsigned state)
{
    const int osxsave_bit = 27;
    unsigned saved = 0;
    if (state != ANY && has_bit(1, 0, ECX, osxsave_bit))
        __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    return (saved & state) == state;
}

static bool lacks(const char *name)
{
    for (int i = 0; i < COUNT_OF(extensions); i++) {
        if (strcmp(name, extensions[i].name) == 0)
            return !os_saves_registers(extensions[i].state) ||
                   !has_bit(extensions[i].leaf, extensions[i].subleaf, extensions[i].word,
                            extensions[i].bit);
    }
    return false;
}
#else
#include <sys/auxv.h>

static bool lacks(const char *name)
{
    unsigned long has = getauxval(AT_HWCAP);
    return (strcmp(name, "sve") == 0 && !(has & HWCAP_SVE)) ||
           (strcmp(name, "sve2") == 0 && !(getauxval(AT_HWCAP2) & HWCAP2_SVE2)) ||
           (strcmp(name, "fullfp16") == 0 && !(has & HWCAP_ASIMDHP)) ||
           (strcmp(name, "dotprod") == 0 && !(has & HWCAP_ASIMDDP)) ||
           (strcmp(name, "i8mm") == 0 && !(getauxval(AT_HWCAP2) & HWCAP2_I8MM));
}
#endif

const char *rt_cpu_missing_feature(const char *needs)
{
    for (const char *next = needs; *next; next += strspn(next, " ")) {
        size_t length = strcspn(next, " ");
        const char *name = arena_strndup(scratch(), next, length);
        if (next == needs ? strcmp(name, RT_ARCHITECTURE) != 0 : lacks(name))
            return name;
        next += length;
    }
    return NULL;
}
