/* Which dim each axis of a call is, and what is declared of it. */
#ifndef DIMGUARD_GUARDS_INPUTS_CONTRACT_H
#define DIMGUARD_GUARDS_INPUTS_CONTRACT_H

#include "guards/inputs/leaf.h"
#include "guards/space/declarations.h"

typedef struct marked_axis {
    const char *axis; /* As INPUT[AXIS]. */
    const char *dim;
} marked_axis;

/* What a function has been told, by its options and by the marks that it has adopted. */
typedef struct contract {
    declarations declarations;
    VEC(marked_axis) marked_axes;
} contract;

contract contract_copy(arena *owner, const contract *subject);

/* The contract with the marks on the call's tensors added, in the scratch arena. Axes and dims that
 * it has already keep what it says of them. */
contract contract_with_marks(const contract *known, const leaf_vec *leaves, bool ignores_marks);

/* The name of the axis's dim, or NULL if the model fixes its size. */
const char *contract_dim_name(const contract *terms, const leaf *tensor, int axis);

#endif
