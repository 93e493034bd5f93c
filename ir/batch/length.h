/* Follows the padded length through arithmetic. An answer that depends on it changes with the
 * batch, even if no padded place is read. */
#ifndef DIMGUARD_IR_BATCH_LENGTH_H
#define DIMGUARD_IR_BATCH_LENGTH_H

#include "ir/batch/labels.h"

/* Whether it reaches the node's elements. `reached` says so of the earlier nodes, by id. Models
 * compare with the length, clamp to it and count back from it to pick a real place, so it is not
 * followed there. */
bool length_reaches(const batch_labels *labels, const bool *reached, const ir_node *node);

/* Whether a node that it reaches is part of the model's arithmetic, and not bookkeeping. */
bool length_is_measured(const ir_node *node);

#endif
