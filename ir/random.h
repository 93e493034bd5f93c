/* Keys for IR_RANDOM. */
#ifndef DIMGUARD_IR_RANDOM_H
#define DIMGUARD_IR_RANDOM_H

#include "ir/graph.h"

/* A uint64 of rank 0 that is new each time that it runs, as runtime/random.h says. It is never
 * folded, and never merged with another, but it is dropped if unused. The seed may be NULL. */
ir_node *ir_random_key(ir_graph *graph, const int64_t *seed);

#endif
