/* Where random ops get their keys. A key and an element's place decide that element, so kernels
 * hold no state, and threads may share the work in any way. */
#ifndef DIMGUARD_RUNTIME_RANDOM_H
#define DIMGUARD_RUNTIME_RANDOM_H

#include "runtime/custom/registry.h"

/* Zero is a generator without a seed. Many threads may draw from one at once. */
typedef struct rt_generator {
    _Atomic uint64_t seed;
    _Atomic uint64_t draws;
    atomic_bool is_seeded;
} rt_generator;

/* Starts its sequence of keys again. */
void rt_generator_seed(rt_generator *generator, uint64_t seed);

/* A key is this many uint64s: a seed, and the number of the draw. */
#define RT_KEY_LENGTH 2

/* Gives the next key of the calling function's generator, mixed with the node's own seed if it has
 * one. Programs call it as they do a custom op, but it is always defined, and listed nowhere. */
extern const dg_op rt_random_key_op;

#endif
