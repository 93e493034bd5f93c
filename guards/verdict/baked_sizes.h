/* Detects sizes that an exporter hard-coded. Tracing `len(x)` bakes the example's size into the
 * graph, so the file describes an output axis as a dim while the graph gives a constant. */
#ifndef DIMGUARD_GUARDS_VERDICT_BAKED_SIZES_H
#define DIMGUARD_GUARDS_VERDICT_BAKED_SIZES_H

#include <dimguard/tensor.h>

#include "guards/verdict/verdict.h"

/* `outputs` are as the file describes them. The error's kind is DG_OK if no axis is baked. */
verdict verdict_on_outputs(const survey *surveyed, const dg_tensor_info *const *outputs, int count);

#endif
