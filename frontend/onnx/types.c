#include "frontend/onnx/types.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/memory.h"

static const struct {
    dg_dtype dtype;
    const char *refused; /* The name of a type that no dtype stands for. */
    int small_bits;
} types[] = {
    {.refused = "undefined"},      {.dtype = DG_FLOAT32},
    {.dtype = DG_UINT8},           {.dtype = DG_INT8},
    {.dtype = DG_UINT16},          {.dtype = DG_INT16},
    {.dtype = DG_INT32},           {.dtype = DG_INT64},
    {.refused = "string"},         {.dtype = DG_BOOL},
    {.dtype = DG_FLOAT16},         {.dtype = DG_FLOAT64},
    {.dtype = DG_UINT32},          {.dtype = DG_UINT64},
    {.refused = "complex64"},      {.refused = "complex128"},
    {.dtype = DG_BFLOAT16},        {.refused = "float8e4m3fn"},
    {.refused = "float8e4m3fnuz"}, {.refused = "float8e5m2"},
    {.refused = "float8e5m2fnuz"}, {DG_UINT8, "uint4", 4},
    {DG_INT8, "int4", 4},          {.refused = "float4e2m1"},
    {.refused = "float8e8m0"},     {DG_UINT8, "uint2", 2},
    {DG_INT8, "int2", 2},
};

static bool is_listed(int64_t type)
{
    return type >= 0 && type < COUNT_OF(types);
}

bool onnx_dtype(int64_t type, dg_dtype *dtype)
{
    if (!is_listed(type) || types[type].refused)
        return false;
    *dtype = types[type].dtype;
    return true;
}

const char *onnx_type_text(int64_t type)
{
    if (!is_listed(type))
        return arena_format(scratch(), "dtype number %" PRId64, type);
    const char *name = types[type].refused;
    return arena_format(scratch(), "dtype %s", name ? name : dg_dtype_name(types[type].dtype));
}

int onnx_small_integer_bits(int64_t type, dg_dtype *dtype)
{
    if (!is_listed(type) || !types[type].small_bits)
        return 0;
    *dtype = types[type].dtype;
    return types[type].small_bits;
}
