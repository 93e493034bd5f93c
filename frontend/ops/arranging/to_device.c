/* Moves a tensor between the host and a GPU. */
#include <dimguard/device.h>
#include <dimguard/ops.h>

#include "base/error.h"
#include "frontend/tensor/history.h"
#include "frontend/trace/fake_mode.h"
#include "runtime/device.h"

dg_tensor *dg_to_device(dg_tensor *tensor, const char *device)
{
    CATCH(frame)
        return tensor_poison();
    tensor_expect_single(tensor);
    fake_mode_join(tensor);
    int64_t wanted = rt_device_parse(device);
    bool stays = wanted == tensor->storage->device;
    if (trace_graph() && !trace_is_compiling()) {
        dg_tensor *result = dg_contiguous(stays ? tensor : dg_clone(tensor));
        tensor_expect_valid(result);
        result->storage->device = wanted;
        return result;
    }
    if (stays && wanted == RT_CPU)
        return dg_contiguous(tensor);
    if (trace_is_compiling())
        raise_error(DG_ERROR_UNSUPPORTED, "a compiled function runs on one device; choose it with "
                                          "the option `device`, and move no tensor inside");
    const rt_tensor *data = tensor_expect_data(tensor);
    if (history_should_record((dg_tensors){1, &tensor}))
        raise_error(DG_ERROR_NO_GRADIENT, "no gradient flows back through dg_to_device; move a "
                                          "dg_detach of the tensor, or turn grad off");
    rt_tensor moved = rt_tensor_on_device(data, wanted);
    rt_buffer_defer(scratch(), moved.buffer);
    return tensor_from_descriptor(&moved);
}
