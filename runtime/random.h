/* Keys for the counter-based random ops. A key and an element's position determine that element, so
 * kernels hold no state, and threads may share the work in any way. */
#ifndef DIMGUARD_RUNTIME_RANDOM_H
#define DIMGUARD_RUNTIME_RANDOM_H

#include "runtime/custom/registry.h"

/* All zeros is an unseeded generator. Many threads may draw from one at once. */
typedef struct rt_generator {
    _Atomic uint64_t seed;
    _Atomic uint64_t draws;
    atomic_bool is_seeded;
} rt_generator;

/* Restarts the generator's sequence of keys. */
void rt_generator_seed(rt_generator *generator, uint64_t seed);

/* A key is this many uint64s: a seed, and the number of the draw. */
#define RT_KEY_LENGTH 2

/* An op that gives the next key of the calling function's generator, mixed with the node's own seed
 * if it has one. Programs call it like a custom op, but it is always defined and is not in the
 * registry. */
extern const dg_op rt_random_key_op;

#endif
