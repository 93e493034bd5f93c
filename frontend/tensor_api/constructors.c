/* The public ways to make a tensor from data. */
#include <string.h>

#include "base/error.h"
#include "frontend/tensor/tensor.h"
#include "frontend/trace/fake_mode.h"
#include "ir/build.h"

static dg_shape checked_shape(dg_dtype dtype, int rank, const int64_t *sizes)
{
    rt_tensor plain = rt_tensor_describe(dtype, rank, sizes);
    dg_shape fixed = {0};
    for (int axis = 0; axis < rank; axis++)
        shape_append(&fixed, sym_const(plain.sizes[axis]));
    return fixed;
}

dg_tensor *dg_tensor_new(dg_dtype dtype, int rank, const int64_t *sizes, const void *data)
{
    CATCH(frame)
        return tensor_poison();
    dg_shape fixed = checked_shape(dtype, rank, sizes);
    if (!trace_graph() || trace_is_compiling())
        return tensor_new_filled(dtype, &fixed, data);
    fake_mode_lock();
    bool is_known = data && shape_numel(&fixed).value <= FAKE_MAX_KNOWN_ELEMENTS;
    return tensor_new_fake(is_known ? ir_constant(trace_graph(), dtype, &fixed, data, NULL)
                                    : ir_input(trace_graph(), dtype, &fixed),
                           NULL);
}

dg_tensor *dg_tensor_wrap(dg_dtype dtype, int rank, const int64_t *sizes, const int64_t *strides,
                          void *data)
{
    CATCH(frame)
        return tensor_poison();
    rt_tensor plain;
    rt_tensor_init_over(&plain, dtype, rank, sizes, strides, data);
    return tensor_from_descriptor(&plain);
}

static dg_tensor *new_number(dg_dtype dtype, const void *value)
{
    CATCH(frame)
        return tensor_poison();
    dg_tensor *tensor = tensor_new_filled(dtype, &(dg_shape){0}, value);
    tensor->storage->is_local = trace_graph() != NULL;
    tensor->is_number = true;
    return tensor;
}

dg_tensor *dg_float(double value)
{
    return new_number(DG_FLOAT64, &value);
}

dg_tensor *dg_bool(bool value)
{
    return new_number(DG_BOOL, &value);
}

dg_tensor *dg_integer_at(const char *where, dg_int value)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    fake_mode_lock();
    sym number = size_expect_valid(value);
    dg_tensor *tensor = trace_tensor_of_ints(&(dg_shape){0}, &number);
    tensor->is_number = true;
    return tensor;
}
