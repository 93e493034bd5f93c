/* Inputs and captured storages that overlap, where one of them is changed in place. The trace gives
 * such a group one storage. */
#ifndef DIMGUARD_JIT_TRACING_OVERLAPS_H
#define DIMGUARD_JIT_TRACING_OVERLAPS_H

#include "frontend/trace/trace.h"
#include "guards/inputs/leaf.h"
#include "guards/survey/survey.h"

typedef struct overlaps overlaps;

/* The groups that the call's tensors form with what the paths capture, in the scratch arena, or
 * NULL. Raises DG_ERROR_OVERLAP if the elements of one do not line up. */
const overlaps *overlaps_find(const leaf_vec *leaves, const path_vec *paths);

/* Moves the flattened fake inputs into their groups' storages, and captures the groups' other
 * members. */
void overlaps_apply(const overlaps *groups, trace *active, dg_tensor **inputs);

#endif
