/* Counts and fails the library's own allocations, which the linker sends here. Those of LLVM, Z3
 * and the other libraries are left alone. */
#ifndef DIMGUARD_TESTS_SUPPORT_ALLOCATIONS_H
#define DIMGUARD_TESTS_SUPPORT_ALLOCATIONS_H

#include <stdint.h>

/* Asked for so far, on all threads: heap blocks and mappings. */
int64_t allocations_made(void);

/* Those that have not been freed. */
int64_t allocations_live(void);

/* After `successes` more, the next `failures` fail. */
void allocations_fail(int64_t successes, int64_t failures);

#endif
