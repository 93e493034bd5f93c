/* A call's inputs, flattened: each composite becomes its parts. */
#ifndef DIMGUARD_JIT_CALL_ARGUMENTS_H
#define DIMGUARD_JIT_CALL_ARGUMENTS_H

#include "frontend/model/model.h"
#include "frontend/tensor/tensor.h"
#include "runtime/form.h"

typedef struct leaf {
    leaf_key key;
    const char *name;                /* "x0", or "x0.values" for a part. */
    const dg_tensor_info *described; /* NULL for a part. */
    rt_tensor plain;
    const dg_tensor *tensor; /* NULL where there is no example; the sizes are then a guess. */
} leaf;

typedef VEC(leaf) leaf_vec;

/* Raises unless the inputs are real and as the model describes them. If `inputs` is NULL, makes the
 * leaves from the descriptions. In the scratch arena. */
leaf_vec arguments_flatten(const dg_model *model, dg_tensor *const *inputs);

/* Whether the model gives the dtype and rank of every input. */
bool arguments_are_described(const dg_model *model);

/* The tensor of a call that the key means, or NULL. */
dg_tensor *arguments_find(dg_tensor *const *inputs, const leaf_key *key);

/* The model's inputs, from a tensor for each form. In the scratch arena. */
dg_tensor **arguments_assemble(const dg_model *model, const input_form *forms, int count,
                               dg_tensor *const *tensors);

#endif
