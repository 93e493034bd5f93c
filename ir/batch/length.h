/* Taint analysis of the padded length. A result that depends on that length changes with the rest
 * of the batch, even if no padded place is read. */
#ifndef DIMGUARD_IR_BATCH_LENGTH_H
#define DIMGUARD_IR_BATCH_LENGTH_H

#include "ir/batch/labels.h"

/* Whether the padded length affects the node's elements. `reached` holds the answers for earlier
 * nodes, by id. Models compare with the length, clamp to it and count back from it to pick a real
 * place, so those uses do not propagate it. */
bool length_reaches(const batch_labels *labels, const bool *reached, const ir_node *node);

/* Whether a node that the length reaches is floating-point arithmetic, as opposed to a computation
 * of shapes or indices. */
bool length_is_measured(const ir_node *node);

#endif
