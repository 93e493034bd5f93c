/* What schedules and the emitter know of a GPU. */
#ifndef DIMGUARD_CODEGEN_NVPTX_TARGET_H
#define DIMGUARD_CODEGEN_NVPTX_TARGET_H

#include "codegen/llvm/llvm.h"

typedef struct gpu_target {
    int64_t device;   /* As runtime/device.h numbers them. */
    int architecture; /* Such as 90. */
    llvm_target machine;
    bool allows_tf32;
} gpu_target;

/* As cpu_target_list. */
void gpu_target_list(string_vec *names);

/* All zeros if neither name, each of which may be NULL, asks for a GPU. The target is a listed one.
 * Raises DG_ERROR_ARGUMENT if the two disagree. */
gpu_target gpu_target_find(arena *owner, const char *target, const char *device, bool allows_tf32);

#endif
