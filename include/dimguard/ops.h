/* The ops, in PyTorch's vocabulary. They run at once on real tensors, and are recorded in a trace.
 *
 * A negative axis counts from the end. Where a macro takes a dg_int, it takes a C integer too. On
 * failure an op returns poison, which later ops pass on. */
#ifndef DIMGUARD_OPS_H
#define DIMGUARD_OPS_H

#include <dimguard/ops/arranging.h>
#include <dimguard/ops/elementwise.h>
#include <dimguard/ops/indexing.h>
#include <dimguard/ops/layers.h>
#include <dimguard/ops/mutation.h>
#include <dimguard/ops/reductions.h>
#include <dimguard/ops/views.h>

#endif
