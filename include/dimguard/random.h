/* Seeding the random ops of a compiled function. */
#ifndef DIMGUARD_RANDOM_H
#define DIMGUARD_RANDOM_H

#include <dimguard/function.h>

/* Makes the function's random ops repeatable: after the same seed, the same calls in the same order
 * give the same numbers, on any number of threads. Each call still gets new ones. Without a seed,
 * here or in an ONNX node, they come from the system. No call may be under way. */
DG_API dg_status dg_function_seed(dg_function *function, uint64_t seed);

#endif
