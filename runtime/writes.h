/* What a variant changes in place. Its operands are the tensors of its forms, and then its
 * captures. The program computes their new elements as further results, which are stored once it
 * has passed all its checks.
 *
 * If only views of an operand were changed, nothing else is stored, so that other threads may
 * write the rest. Each has a result, in the order of the changes, and the next result is their
 * geometry (runtime/view.h), counted from the start of the memory that its group shares. The first
 * operand of a group has the parts of all. */
#ifndef DIMGUARD_RUNTIME_WRITES_H
#define DIMGUARD_RUNTIME_WRITES_H

#include "runtime/call.h"

static inline const rt_tensor *rt_operand(const rt_frame *frame, const rt_route *route, int index)
{
    return index < route->form_count ? frame->tensors[route->slots[index]]
                                     : route->captures[index - route->form_count];
}

/* Whether each operand that is written overlaps exactly those that it was traced to, and at the
 * same distances. `tensors` has the forms' tensors by `slots`, or in order if that is NULL. */
bool rt_overlaps_as_traced(const rt_route *route, const rt_tensor *const *tensors,
                           const int *slots);

/* Raises if an operand cannot take its new elements. */
void rt_expect_writable(const rt_frame *frame, const rt_route *route);

void rt_write_back(const rt_frame *frame, const rt_route *route);

#endif
