/* Makes sure that a divisor is not 0: by proof, by a requirement on sizes, or at run time. */
#ifndef DIMGUARD_IR_CHECKED_DIVISOR_H
#define DIMGUARD_IR_CHECKED_DIVISOR_H

#include "ir/graph.h"

/* Checks an integer or bool divisor, except at sizes where `is_unused` holds. The run-time check is
 * an IR_BIND of whether all elements are non-zero, with the assertion that they are. */
void ir_check_divisor(ir_node *divisor, sym is_unused);

#endif
