/* Detects whether this CPU has the features that compiled code needs, without LLVM. */
#ifndef DIMGUARD_RUNTIME_CPU_H
#define DIMGUARD_RUNTIME_CPU_H

#if defined(__x86_64__)
#define RT_ARCHITECTURE "x86_64"
#else
#define RT_ARCHITECTURE "aarch64"
#endif

/* `needs` is an architecture and then extensions by LLVM's names: "x86_64 avx2 fma". Returns the
 * first that this CPU lacks, in the scratch arena, or NULL. Extensions that generated code never
 * uses are ignored. */
const char *rt_cpu_missing_feature(const char *needs);

#endif
