/* Runs a GPU kernel's LLVM IR on the host, behind a mock of the CUDA driver. The programs of this
 * folder are linked so that the library finds the mock, and compiles for the GPU by default.
 * With DIMGUARD_TEST_GPU=hardware they use the real driver instead. */
#ifndef DIMGUARD_TESTS_GPU_EMULATOR_H
#define DIMGUARD_TESTS_GPU_EMULATOR_H

#include <stdbool.h>
#include <stdint.h>

#include "runtime/abi.h"
#include "runtime/buffer.h"

/* The mock: what it pretends to be, and what it has seen. */
typedef struct mock_gpu {
    bool is_installed;
    int version;
    int device_count;
    int architecture;
    size_t free_bytes;
    int launch_status; /* What the next wait reports. */

    int blocks_held;
    int modules_held;
    int graph_launches;
    size_t uploaded_bytes;
} mock_gpu;

extern mock_gpu mock;

bool gpu_is_hardware(void);

/* Whether the range lies inside one of the mock's allocations. */
bool mock_owns(uintptr_t address, size_t bytes);

/* The LLVM IR that this PTX was compiled from, or NULL. */
const char *gpu_ir_of(const char *ptx);

/* Assembles it for sm_80 and sm_90, and fails the test on a spill. False if there is no ptxas.
 * With DIMGUARD_ASSEMBLE=1, every kernel that a test loads goes through this. */
bool gpu_assemble(const char *ptx);

/* The rest is the emulator's own. */

#define EMULATED_STATIC_SHARED_BYTES (48 << 10)

typedef struct emulated_kernel {
    rt_buffer *code;
    int argument_count;
    size_t static_shared_bytes;
} emulated_kernel;

emulated_kernel emulator_compile(const char *ir);

/* Returns what went wrong, or NULL. */
const char *emulator_launch(const emulated_kernel *kernel, unsigned blocks, unsigned shared_bytes,
                            void **parameters);

/* What compiled kernels refer to. An intrinsic's operands and results pass through `words`. */
extern char emulator_shared[EMULATED_STATIC_SHARED_BYTES + RT_GPU_SHARED_SCRATCH_BYTES];
typedef void (*emulated_intrinsic)(uint64_t *words);
emulated_intrinsic emulator_find_intrinsic(const char *name);
void emulator_check_access(uintptr_t address, size_t bytes, size_t alignment);

#endif
