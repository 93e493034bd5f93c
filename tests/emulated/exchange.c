#include "tests/emulated/exchange.h"

void exchange_call(archive *io, exchanged_call *call)
{
    archive_sizes(io, &call->symbols, &call->symbol_count);
    file_bytes *inputs = ARCHIVE_ARRAY(io, file_bytes, call->inputs, call->input_count);
    for (int i = 0; i < call->input_count; i++)
        archive_blob(io, (const void **)&inputs[i].data, &inputs[i].size);
}

void exchange_outputs(archive *io, rt_tensor *outputs, int count)
{
    for (rt_tensor *output = outputs; output < outputs + count; output++) {
        ARCHIVE_NUMBER(io, output->dtype);
        ARCHIVE_INDEX(io, output->rank, DG_MAX_RANK + 1);
        for (int axis = 0; axis < output->rank; axis++) {
            ARCHIVE_NUMBER(io, output->sizes[axis]);
            ARCHIVE_NUMBER(io, output->strides[axis]);
        }
        size_t bytes = (size_t)rt_tensor_numel(output) * dg_dtype_size((dg_dtype)output->dtype);
        archive_blob(io, (const void **)&output->data, &bytes);
    }
}
