/* Inputs and captured storages that overlap, where one of them is changed in place. The trace gives
 * such a group one storage. */
#ifndef DIMGUARD_JIT_PROVE_OVERLAPS_H
#define DIMGUARD_JIT_PROVE_OVERLAPS_H

#include "frontend/trace/trace.h"
#include "guards/survey.h"
#include "jit/prove/plan.h"

/* The groups that the call's tensors form with what the paths capture, in the scratch arena. Raises
 * DG_ERROR_OVERLAP if the elements of one do not line up. */
overlap_vec overlaps_find(const leaf_vec *leaves, const path_vec *paths);

/* Moves the fake inputs, one for each form, into their groups' storages, and captures the rest. */
void overlaps_apply(const overlap_vec *overlaps, trace *active, dg_tensor **inputs);

#endif
