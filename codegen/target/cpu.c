/* Describes the CPUs. */
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "codegen/target/target.h"
#include "runtime/cpu.h"

#define KIB INT64_C(1024)
#define X86 "x86_64-unknown-linux-gnu"
#define ARM "aarch64-unknown-linux-gnu"

/* An instruction set. Each level has the extensions of its architecture's earlier ones, too. */
typedef struct level {
    const char *triple;
    const char *cpu;
    const char *extensions;
    int vector_bytes;
    int vector_registers;
    int products_per_lane;
} level;

enum {
    X86_V1,
    X86_V2,
    X86_V3,
    X86_V4,
    ARM_V8,
    ARM_DOTPROD,
    ARM_I8MM
};

static const level levels[] = {
    [X86_V1] = {X86, "x86-64", "", 16, 16, 2},
    [X86_V2] = {X86, "x86-64-v2", "sse3 ssse3 sse4.1 sse4.2 popcnt cx16", 16, 16, 4},
    [X86_V3] = {X86, "x86-64-v3", "avx avx2 fma f16c bmi bmi2 lzcnt movbe", 32, 16, 4},
    [X86_V4] = {X86, "x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl", 64, 32, 4},
    [ARM_V8] = {ARM, "generic", "", 16, 32, 1},
    [ARM_DOTPROD] = {ARM, "generic", "dotprod", 16, 32, 1},
    [ARM_I8MM] = {ARM, "generic", "i8mm", 16, 32, 1},
};

static const struct {
    const char *name;
    int level;
    int l1_kib;
    int l2_kib;
    bool has_vnni;
} known_cpus[] = {
    {"x86-64", X86_V1, 32, 256, false},
    {"x86-64-v2", X86_V2, 32, 256, false},
    {"x86-64-v3", X86_V3, 32, 512, false},
    {"x86-64-v4", X86_V4, 32, 1024, false},
    {"haswell", X86_V3, 32, 256, false},
    {"skylake", X86_V3, 32, 256, false},
    {"alderlake", X86_V3, 48, 1280, true},
    {"skylake-avx512", X86_V4, 32, 1024, false},
    {"icelake-server", X86_V4, 48, 1280, true},
    {"sapphirerapids", X86_V4, 48, 2048, true},
    {"znver2", X86_V3, 32, 512, false},
    {"znver3", X86_V3, 32, 512, false},
    {"znver4", X86_V4, 32, 1024, true},
    {"aarch64", ARM_V8, 32, 512, false},
    {"neoverse-n1", ARM_DOTPROD, 64, 1024, false},
    {"neoverse-v1", ARM_I8MM, 64, 1024, false},
};

static bool has_extensions(const llvm_target *host, const char *extensions)
{
    const char *listed = arena_format(scratch(), "%s,", host->features);
    for (const char *next = extensions; *next; next += strspn(next, " ")) {
        int length = (int)strcspn(next, " ");
        if (!strstr(listed, arena_format(scratch(), "+%.*s,", length, next)))
            return false;
        next += length;
    }
    return true;
}

/* LLVM's list of an Arm host's features may leave out the dot products. */
static int level_of_arm_host(void)
{
    int best = ARM_V8;
    while (best < ARM_I8MM && !rt_cpu_missing_feature(arena_format(scratch(), "aarch64 %s",
                                                                   levels[best + 1].extensions)))
        best++;
    return best;
}

/* LLVM has no CPU names for Arm's levels, so their extensions are listed. */
static const char *with_arm_extensions(arena *owner, const char *features, int target_level)
{
    for (int index = ARM_DOTPROD; index <= target_level; index++)
        features = arena_format(owner, "%s%s+%s", features, *features ? "," : "",
                                levels[index].extensions);
    return features;
}

static int level_of_host(const llvm_target *host)
{
    if (strncmp(host->triple, X86, strlen("x86_64")) != 0)
        return level_of_arm_host();
    int best = X86_V1;
    while (best < X86_V4 && has_extensions(host, levels[best + 1].extensions))
        best++;
    return best;
}

static codegen_target describe(int target_level, int host_level)
{
    const level *set = &levels[target_level];
    bool is_native = (target_level >= ARM_V8) == (host_level >= ARM_V8);
    return (codegen_target){.machine = {set->triple, set->cpu, ""},
                            .is_native = is_native,
                            .runs_here = is_native && target_level <= host_level,
                            .threads = 1,
                            .vector_bytes = set->vector_bytes,
                            .vector_registers = set->vector_registers,
                            .products_per_lane = set->products_per_lane,
                            .key_block = 512,
                            .group_bytes = 4 << 20,
                            .converts_float16 = target_level >= X86_V3,
                            .has_mask_registers = target_level == X86_V4,
                            .scales_indices = target_level <= X86_V4,
                            .has_byte_dots = target_level >= ARM_I8MM,
                            .has_signed_byte_dots = target_level >= ARM_DOTPROD,
                            .packs_operands = true,
                            .packs_blocks = true,
                            .convolves = true,
                            .appends = true,
                            .transposes = true};
}

static int64_t cache_bytes(int which, int64_t usual)
{
    long bytes = sysconf(which);
    return bytes >= 8 * KIB ? bytes : usual;
}

static const char *vnni_of(int x86_level)
{
    return x86_level == X86_V4 ? "avx512vnni" : "avxvnni";
}

codegen_target cpu_target_find(arena *owner, const char *name)
{
    llvm_target host = llvm_host(owner);
    int host_level = level_of_host(&host);
    if (!name || strcmp(name, "host") == 0) {
        codegen_target target = describe(host_level, host_level);
        target.machine = host;
        target.machine.features = with_arm_extensions(owner, host.features, host_level);
        target.has_byte_dots |= has_extensions(&host, vnni_of(host_level));
        target.l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 * KIB);
        target.l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 * KIB);
        return target;
    }
    int i = 0;
    while (i < COUNT_OF(known_cpus) && strcmp(name, known_cpus[i].name) != 0)
        i++;
    ENSURE(i < COUNT_OF(known_cpus));
    codegen_target target = describe(known_cpus[i].level, host_level);
    target.machine.features = with_arm_extensions(owner, "", known_cpus[i].level);
    if (known_cpus[i].has_vnni) {
        target.machine.features = arena_format(owner, "+%s", vnni_of(known_cpus[i].level));
        target.has_byte_dots = true;
        target.runs_here &= has_extensions(&host, vnni_of(known_cpus[i].level));
    }
    target.l1_bytes = known_cpus[i].l1_kib * KIB;
    target.l2_bytes = known_cpus[i].l2_kib * KIB;
    return target;
}

void cpu_target_list(string_vec *names)
{
    VEC_PUSH(scratch(), names, "host");
    for (int i = 0; i < COUNT_OF(known_cpus); i++)
        VEC_PUSH(scratch(), names, known_cpus[i].name);
}

const char *cpu_target_needs(const codegen_target *target)
{
    const llvm_target *machine = &target->machine;
    text needs = {.owner = scratch()};
    text_add_bytes(&needs, machine->triple, strcspn(machine->triple, "-"));
    for (int index = X86_V2; index <= X86_V4; index++) {
        for (int below = index; below > X86_V1 && !strcmp(machine->cpu, levels[index].cpu); below--)
            text_format(&needs, " %s", levels[below].extensions);
    }
    for (const char *next = machine->features; (next = strchr(next, '+')); next++)
        text_format(&needs, " %.*s", (int)strcspn(next + 1, ","), next + 1);
    return text_string(&needs);
}
