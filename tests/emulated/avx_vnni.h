/* Runs AVX-VNNI code on a CPU that has only AVX2, which QEMU cannot. The instructions trap, and a
 * signal handler carries them out on the saved registers. */
#ifndef DIMGUARD_TESTS_EMULATED_AVX_VNNI_H
#define DIMGUARD_TESTS_EMULATED_AVX_VNNI_H

#include <stdbool.h>

/* Lasts until the end of the current test. The pool's threads block signals, so they must not run
 * such code. Returns false on a CPU without AVX2. */
bool avx_vnni_emulate(void);

#endif
