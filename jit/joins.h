/* Inputs and captured storages that overlap, where one of them is changed in place. The trace gives
 * such a group one storage. */
#ifndef DIMGUARD_JIT_JOINS_H
#define DIMGUARD_JIT_JOINS_H

#include "frontend/trace/state.h"
#include "guards/survey.h"
#include "jit/plan.h"

/* The groups that the call's tensors form with what the paths capture, in the scratch arena. Raises
 * DG_ERROR_OVERLAP if the elements of one do not line up. */
join_vec joins_find(const leaf_vec *leaves, const path_vec *paths);

/* Moves the fake inputs, one for each form, into their groups' storages, and captures the rest. */
void joins_apply(const join_vec *joins, trace *active, dg_tensor **inputs);

#endif
