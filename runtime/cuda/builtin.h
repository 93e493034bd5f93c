/* The runtime's two built-in GPU kernels: a strided copy and an index check. */
#ifndef DIMGUARD_RUNTIME_CUDA_BUILTIN_H
#define DIMGUARD_RUNTIME_CUDA_BUILTIN_H

#include "runtime/tensor.h"

#define CUDA_BUILTIN_ARGUMENTS 56

/* The operands of an RT_LAUNCH. */
typedef struct cuda_builtin {
    int64_t operands[3 + CUDA_BUILTIN_ARGUMENTS];
} cuda_builtin;

/* As rt_tensor_copy, within one GPU. Gaps between the elements are not written. */
cuda_builtin cuda_builtin_copy(const rt_tensor *to, const rt_tensor *from);

/* Takes the operands of an RT_CHECK_INDEX. If the check fails, stores `mark`, which must not be 0,
 * in the failure flag. */
cuda_builtin cuda_builtin_check(int64_t device, const int64_t *operands, int64_t mark);

#endif
