/* Writes outputs into buffers that the caller provides. */
#ifndef DIMGUARD_RUNTIME_DESTINATION_H
#define DIMGUARD_RUNTIME_DESTINATION_H

#include <dimguard/buffer.h>

#include "runtime/tensor.h"

/* Kernels assume that outputs overlap nothing, so these raise DG_ERROR_ARGUMENT if one does. */
void rt_destinations_expect_distinct(const dg_buffer *outputs, int count);
void rt_destinations_expect_no_overlap(const dg_buffer *outputs, int count, const rt_tensor *input,
                                       const char *name);

/* Gives an output the dtype and sizes of `described`, and returns memory large enough for them. New
 * memory comes from the buffer pool, unless that is NULL. */
void *rt_destination_reserve(dg_buffer *outputs, int index, const rt_tensor *described,
                             rt_buffer *buffer_pool);

/* Copies the result into the output, unless it was computed there. */
void rt_destination_fill(dg_buffer *outputs, int index, const rt_tensor *result);

#endif
