/* Flattens a call's inputs into leaves, like a pytree: each composite becomes its parts. */
#ifndef DIMGUARD_JIT_TRACING_ARGUMENTS_H
#define DIMGUARD_JIT_TRACING_ARGUMENTS_H

#include "frontend/model/model.h"
#include "frontend/tensor/tensor.h"
#include "guards/inputs/leaf.h"

/* Raises unless the inputs are real and as the model describes them. If `inputs` is NULL, makes the
 * leaves from the descriptions. In the scratch arena. */
leaf_vec arguments_flatten(const dg_model *model, dg_tensor *const *inputs);

/* Whether the model gives the dtype and rank of every input. */
bool arguments_are_described(const dg_model *model);

/* The leaf tensor that the key selects among a call's inputs, or NULL. */
dg_tensor *arguments_find(dg_tensor *const *inputs, const leaf_key *key);

/* Unflattens: rebuilds the model's inputs from one tensor for each leaf. In the scratch arena. */
dg_tensor **arguments_assemble(const dg_model *model, const input_spec *specs, int count,
                               dg_tensor *const *tensors);

#endif
