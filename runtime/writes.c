#include "runtime/writes.h"

#include <string.h>

#include "base/error.h"
#include "runtime/device.h"
#include "runtime/view.h"

static const rt_tensor *operand_in(const rt_route *route, const rt_tensor *const *tensors,
                                   const int *slots, int index)
{
    if (index >= route->spec_count)
        return route->captured_storages[index - route->spec_count];
    return tensors[slots ? slots[index] : index];
}

static bool pair_overlaps_as_traced(const rt_write *a, const rt_tensor *first, const rt_write *b,
                                    const rt_tensor *second)
{
    if (a->group != b->group)
        return (a->count == 0 && b->count == 0) || !rt_tensors_overlap(first, second);
    return first->device == second->device && (uintptr_t)first->data - (uintptr_t)a->distance ==
                                                  (uintptr_t)second->data - (uintptr_t)b->distance;
}

bool rt_overlaps_as_traced(const rt_route *route, const rt_tensor *const *tensors, const int *slots)
{
    /* Captured storages never move, so only pairs with an input can differ from call to call. */
    for (int i = 0; i < route->spec_count; i++) {
        const rt_tensor *input = operand_in(route, tensors, slots, i);
        for (int k = i + 1; k < route->write_count; k++) {
            if (!pair_overlaps_as_traced(&route->writes[i], input, &route->writes[k],
                                         operand_in(route, tensors, slots, k)))
                return false;
        }
    }
    return true;
}

/* Conservative: false only if each axis's stride exceeds the reach of all axes with smaller
 * strides, as in any slice of a dense tensor. */
static bool may_repeat_elements(const rt_tensor *tensor)
{
    if (rt_tensor_numel(tensor) == 0)
        return false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < tensor->rank; other++) {
            if (other != axis && tensor->strides[other] <= tensor->strides[axis])
                reach += (tensor->sizes[other] - 1) * tensor->strides[other];
        }
        if (tensor->sizes[axis] > 1 && tensor->strides[axis] <= reach)
            return true;
    }
    return false;
}

void rt_expect_writable(const rt_invocation *invocation, const rt_route *route)
{
    for (int i = 0; route->write_count > 0 && i < route->spec_count; i++) {
        const input_spec *spec = &route->specs[i];
        /* Other layouts were checked while tracing. */
        if (route->writes[i].count > 0 && spec->layout == LAYOUT_COPIED &&
            may_repeat_elements(rt_operand(invocation, route, i)))
            raise_at(
                spec->name, DG_ERROR_OVERLAP,
                "the model changes the input '%s', whose elements may share memory; pass a clone",
                spec->name);
    }
}

/* Where in the operand's memory changed view number `part` goes. Advances `position`, an index into
 * the geometry, to the next view. */
static rt_tensor destination_of_part(const rt_invocation *invocation, const rt_route *route,
                                     int index, int part, int *position)
{
    const rt_write *write = &route->writes[index];
    const rt_tensor *operand = rt_operand(invocation, route, index);
    const rt_tensor *elements = &invocation->results[write->result + part];
    rt_view view =
        rt_view_read(&invocation->results[write->result + write->part_count], *position, elements);
    *position += 1 + (int)elements->rank;
    if (index < route->spec_count && route->specs[index].layout == LAYOUT_COPIED &&
        !rt_view_rebase(&view, elements, operand))
        raise_at(route->specs[index].name, DG_ERROR_UNSUPPORTED,
                 "the model changes a view that the input '%s' has only if it is contiguous",
                 route->specs[index].name);
    rt_tensor destination = *operand;
    destination.rank = elements->rank;
    memcpy(destination.sizes, elements->sizes, sizeof destination.sizes);
    memcpy(destination.strides, view.strides, sizeof destination.strides);
    if (rt_tensor_numel(elements) > 0)
        destination.data = (char *)operand->data - write->distance +
                           view.offset * (int64_t)dg_dtype_size((dg_dtype)operand->dtype);
    return destination;
}

static void write_parts(const rt_invocation *invocation, const rt_route *route, int index,
                        bool stores)
{
    const rt_write *write = &route->writes[index];
    for (int part = 0, position = 0; part < write->part_count; part++) {
        rt_tensor destination = destination_of_part(invocation, route, index, part, &position);
        if (stores)
            rt_device_copy(&destination, &invocation->results[write->result + part]);
    }
}

void rt_write_back(const rt_invocation *invocation, const rt_route *route)
{
    /* A failed call must change nothing, so locate every part before storing any. */
    for (int i = 0; i < route->write_count; i++)
        write_parts(invocation, route, i, false);
    for (int i = 0; i < route->write_count; i++) {
        const rt_write *write = &route->writes[i];
        write_parts(invocation, route, i, true);
        if (write->count > 0 && route->writes[write->group].part_count == 0)
            rt_device_copy(rt_operand(invocation, route, i), &invocation->results[write->result]);
    }
}
