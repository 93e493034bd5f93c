#include "frontend/onnx/types.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"

/* Which bit patterns of a narrow float encode NaN or infinity. */
typedef enum specials {
    NO_SPECIALS,
    LAST_IS_NAN,       /* All bits set, with either sign. */
    MINUS_ZERO_IS_NAN, /* The exponent's bias is then one larger. */
    IEEE_SPECIALS,
} specials;

/* Indexed by ONNX's TensorProto.DataType. */
static const struct {
    dg_dtype dtype;
    const char *refused_name; /* Set only if the type has no matching dtype. */
    int narrow_bits;          /* Set for a narrow type, whose elements are stored in `dtype`. */
    int mantissa_bits;        /* Set for a narrow float. */
    specials specials;
} types[] = {
    {.refused_name = "undefined"},
    {.dtype = DG_FLOAT32},
    {.dtype = DG_UINT8},
    {.dtype = DG_INT8},
    {.dtype = DG_UINT16},
    {.dtype = DG_INT16},
    {.dtype = DG_INT32},
    {.dtype = DG_INT64},
    {.refused_name = "string"},
    {.dtype = DG_BOOL},
    {.dtype = DG_FLOAT16},
    {.dtype = DG_FLOAT64},
    {.dtype = DG_UINT32},
    {.dtype = DG_UINT64},
    {.refused_name = "complex64"},
    {.refused_name = "complex128"},
    {.dtype = DG_BFLOAT16},
    {DG_UINT8, "float8e4m3fn", 8, 3, LAST_IS_NAN},
    {DG_UINT8, "float8e4m3fnuz", 8, 3, MINUS_ZERO_IS_NAN},
    {DG_UINT8, "float8e5m2", 8, 2, IEEE_SPECIALS},
    {DG_UINT8, "float8e5m2fnuz", 8, 2, MINUS_ZERO_IS_NAN},
    {DG_UINT8, "uint4", .narrow_bits = 4},
    {DG_INT8, "int4", .narrow_bits = 4},
    {DG_UINT8, "float4e2m1", 4, 1, NO_SPECIALS},
    {.refused_name = "float8e8m0"},
    {DG_UINT8, "uint2", .narrow_bits = 2},
    {DG_INT8, "int2", .narrow_bits = 2},
    {.refused_name = "float6e2m3"},
    {.refused_name = "float6e3m2"},
};

static bool is_listed(int64_t type)
{
    return type >= 0 && type < COUNT_OF(types);
}

bool onnx_dtype(int64_t type, dg_dtype *dtype)
{
    if (!is_listed(type) || types[type].refused_name)
        return false;
    *dtype = types[type].dtype;
    return true;
}

const char *onnx_type_text(int64_t type)
{
    if (!is_listed(type))
        return arena_format(scratch(), "dtype number %" PRId64, type);
    const char *name = types[type].refused_name;
    return arena_format(scratch(), "dtype %s", name ? name : dg_dtype_name(types[type].dtype));
}

int onnx_narrow_bits(int64_t type, dg_dtype *dtype)
{
    if (!is_listed(type) || !types[type].narrow_bits)
        return 0;
    *dtype = types[type].dtype;
    return types[type].narrow_bits;
}

bool onnx_is_narrow_float(int64_t type)
{
    return is_listed(type) && types[type].mantissa_bits > 0;
}

int onnx_narrow_float_values(int64_t type, float values[UINT8_MAX + 1])
{
    if (!onnx_is_narrow_float(type))
        return 0;
    specials kind = types[type].specials;
    int mantissa_bits = types[type].mantissa_bits;
    int positives = 1 << (types[type].narrow_bits - 1);
    int exponents = positives >> mantissa_bits;
    int bias = exponents / 2 - (kind != MINUS_ZERO_IS_NAN);
    for (int code = 0; code < positives; code++) {
        int exponent = code >> mantissa_bits;
        int mantissa = code - (exponent << mantissa_bits);
        float value = exponent ? ldexpf((float)(mantissa + (1 << mantissa_bits)), exponent - 1)
                               : (float)mantissa;
        value = ldexpf(value, 1 - bias - mantissa_bits);
        if (kind == IEEE_SPECIALS && exponent == exponents - 1)
            value = mantissa ? NAN : INFINITY;
        if (kind == LAST_IS_NAN && code == positives - 1)
            value = NAN;
        values[code] = value;
        values[positives + code] = kind == MINUS_ZERO_IS_NAN && code == 0 ? NAN : -value;
    }
    return 2 * positives;
}
