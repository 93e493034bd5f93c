/* Proves that no output depends on the padded length: that more padding after a row changes none of
 * its results. A model can read that length without reading any padded position. */
#ifndef DIMGUARD_IR_BATCH_LENGTH_H
#define DIMGUARD_IR_BATCH_LENGTH_H

#include "ir/batch/batch.h"
#include "ir/batch/values.h"

/* Returns the node through which the length reaches an output, or NULL. It may add assumptions to
 * the proof. `ignores_padding` says, by node id, whether a node that spans positions is
 * unaffected by the padded ones. */
const ir_node *length_find_leak(padding_proof *proof, masked_values *values,
                                const bool *ignores_padding);

#endif
