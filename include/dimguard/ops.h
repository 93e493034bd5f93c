/* The ops, in PyTorch's vocabulary. They run at once on real tensors, and are recorded in a trace.
 *
 * A negative axis counts from the end. Where a macro takes a dg_int, it takes a C integer too. On
 * failure an op returns poison, which later ops pass on. */
#ifndef DIMGUARD_OPS_H
#define DIMGUARD_OPS_H

#include <dimguard/arranging.h>
#include <dimguard/elementwise.h>
#include <dimguard/indexing.h>
#include <dimguard/layers.h>
#include <dimguard/mutation.h>
#include <dimguard/reductions.h>
#include <dimguard/views.h>

#endif
