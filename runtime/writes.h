/* Writes back a variant's in-place changes. A variant's operands are the tensors of its specs, and
 * then its captured storages. The program computes their new elements as extra results, which are
 * stored after it has passed all its checks.
 *
 * If only views of an operand were changed, only those are stored, so that other threads may write
 * the rest. Each view has a result, in the order of the changes. The next result is their geometry
 * (runtime/view.h), relative to the start of the memory that the operand's alias group shares. The
 * first operand of a group lists the views of the whole group. */
#ifndef DIMGUARD_RUNTIME_WRITES_H
#define DIMGUARD_RUNTIME_WRITES_H

#include "runtime/call.h"

static inline const rt_tensor *rt_operand(const rt_invocation *invocation, const rt_route *route,
                                          int index)
{
    return index < route->spec_count ? invocation->tensors[route->slots[index]]
                                     : route->captured_storages[index - route->spec_count];
}

/* Whether each written operand overlaps the same operands as in the trace, at the same offsets.
 * `tensors` has the specs' tensors by `slots`, or in order if that is NULL. */
bool rt_overlaps_as_traced(const rt_route *route, const rt_tensor *const *tensors,
                           const int *slots);

/* Raises DG_ERROR_OVERLAP if an operand to be written may have elements that share memory. */
void rt_expect_writable(const rt_invocation *invocation, const rt_route *route);

void rt_write_back(const rt_invocation *invocation, const rt_route *route);

#endif
