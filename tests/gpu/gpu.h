/* The programs of this folder are linked so that the library finds the emulator in the driver's
 * place, and compiles for the GPU by default. With DIMGUARD_TEST_GPU=hardware it finds the driver.
 */
#ifndef DIMGUARD_TESTS_GPU_GPU_H
#define DIMGUARD_TESTS_GPU_GPU_H

#include "tests/gpu/emulator/mock.h"

bool gpu_is_hardware(void);

/* Assembles it for sm_80 and sm_90, and fails the test on a spill. False if there is no ptxas.
 * With DIMGUARD_ASSEMBLE=1, every kernel that a test loads goes through this. */
bool gpu_assemble(const char *ptx);

/* The same for one chip. Returns what nvdisasm prints, in the scratch arena. */
const char *gpu_disassemble(const char *ptx, const char *chip);

/* For what only the emulator counts. */
#define assert_counted(count, least, most)                                                         \
    do {                                                                                           \
        int64_t counted_ = (count);                                                                \
        if (!gpu_is_hardware())                                                                    \
            assert_in_range(counted_, (int64_t)(least), (int64_t)(most));                          \
    } while (0)

#endif
