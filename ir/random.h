/* Keys for IR_RANDOM. */
#ifndef DIMGUARD_IR_RANDOM_H
#define DIMGUARD_IR_RANDOM_H

#include "ir/graph.h"

/* A uint64 of rank 0 that is drawn afresh on each run; see runtime/random.h. The node is never
 * folded or merged with another, but is dropped if unused. `seed` may be NULL. */
ir_node *ir_random_key(ir_graph *graph, const int64_t *seed);

#endif
