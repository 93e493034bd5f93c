/* Maps each axis of a call's inputs to a named dim, and holds the dims' declarations. */
#ifndef DIMGUARD_GUARDS_INPUTS_CONTRACT_H
#define DIMGUARD_GUARDS_INPUTS_CONTRACT_H

#include "guards/inputs/leaf.h"
#include "guards/space/declarations.h"

typedef struct marked_axis {
    const char *axis; /* As INPUT[AXIS]. */
    const char *dim;
} marked_axis;

/* A function's declarations: those from its options, and those adopted from marks on tensors. */
typedef struct size_contract {
    declarations declarations;
    VEC(marked_axis) marked_axes;
} size_contract;

size_contract contract_copy(arena *owner, const size_contract *contract);

/* A copy of the contract with the marks on the call's tensors added, in the scratch arena. What the
 * contract already says of an axis or dim takes precedence. */
size_contract contract_with_marks(const size_contract *known, const leaf_vec *leaves,
                                  bool ignores_marks);

/* The name of the axis's dim, or NULL if the model fixes its size. */
const char *contract_dim_name(const size_contract *contract, const leaf *tensor, int axis);

#endif
