#include "base/dtype.h"

#include <math.h>
#include <string.h>

typedef enum family {
    FAMILY_BOOL,
    FAMILY_SIGNED,
    FAMILY_UNSIGNED,
    FAMILY_FLOAT,
} family;

static const struct {
    const char *name;
    size_t size;
    family family;
} dtypes[DTYPE_COUNT] = {
    [DG_FLOAT32] = {"float32", 4, FAMILY_FLOAT},  [DG_FLOAT64] = {"float64", 8, FAMILY_FLOAT},
    [DG_FLOAT16] = {"float16", 2, FAMILY_FLOAT},  [DG_BFLOAT16] = {"bfloat16", 2, FAMILY_FLOAT},
    [DG_BOOL] = {"bool", 1, FAMILY_BOOL},         [DG_INT8] = {"int8", 1, FAMILY_SIGNED},
    [DG_INT16] = {"int16", 2, FAMILY_SIGNED},     [DG_INT32] = {"int32", 4, FAMILY_SIGNED},
    [DG_INT64] = {"int64", 8, FAMILY_SIGNED},     [DG_UINT8] = {"uint8", 1, FAMILY_UNSIGNED},
    [DG_UINT16] = {"uint16", 2, FAMILY_UNSIGNED}, [DG_UINT32] = {"uint32", 4, FAMILY_UNSIGNED},
    [DG_UINT64] = {"uint64", 8, FAMILY_UNSIGNED},
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "narrow integers are read as low bytes");

const char *dg_dtype_name(dg_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].name : "unknown";
}

size_t dg_dtype_size(dg_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].size : 0;
}

bool dtype_is_float(dg_dtype dtype)
{
    return dtypes[dtype].family == FAMILY_FLOAT;
}

bool dtype_is_half(dg_dtype dtype)
{
    return dtype == DG_FLOAT16 || dtype == DG_BFLOAT16;
}

bool dtype_is_signed(dg_dtype dtype)
{
    return dtypes[dtype].family == FAMILY_SIGNED;
}

bool dtype_is_integer(dg_dtype dtype)
{
    return dtype_is_signed(dtype) || dtypes[dtype].family == FAMILY_UNSIGNED;
}

int64_t dtype_max(dg_dtype dtype)
{
    if (dtype == DG_BOOL)
        return 1;
    size_t bits = 8 * dtypes[dtype].size - dtype_is_signed(dtype);
    return bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

int64_t dtype_min(dg_dtype dtype)
{
    return dtype_is_signed(dtype) ? -dtype_max(dtype) - 1 : 0;
}

int64_t element_load_int(dg_dtype dtype, const void *address)
{
    uint64_t bits = 0;
    memcpy(&bits, address, dtypes[dtype].size);
    if (dtype == DG_BOOL)
        return bits != 0;
    uint64_t sign = dtype_is_signed(dtype) ? (uint64_t)dtype_max(dtype) + 1 : 0;
    return (int64_t)((bits ^ sign) - sign);
}

void element_store_int(dg_dtype dtype, void *address, int64_t value)
{
    if (dtype == DG_BOOL)
        value = value != 0;
    memcpy(address, &value, dtypes[dtype].size);
}

static float float16_value(uint16_t bits)
{
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    float magnitude = ldexpf((float)(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t float16_bits(float value)
{
    int sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520.0F))
        return (uint16_t)(sign | (isnan(magnitude) ? 0x7e00 : 0x7c00));
    int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
    /* A significand that rounds up to 2048 carries into the exponent. */
    int significand = (int)nearbyintf(ldexpf(magnitude, 10 - exponent));
    return (uint16_t)(sign | ((exponent + 14) * 1024 + significand));
}

static uint16_t bfloat16_bits(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

double element_load_float(dg_dtype dtype, const void *address)
{
    if (!dtype_is_float(dtype)) {
        int64_t value = element_load_int(dtype, address);
        return dtype == DG_UINT64 ? (double)(uint64_t)value : (double)value;
    }
    union {
        double wide;
        float single;
        uint32_t word;
        uint16_t half;
    } element = {0};
    memcpy(&element, address, dtypes[dtype].size);
    if (dtype == DG_FLOAT16)
        return float16_value(element.half);
    if (dtype == DG_BFLOAT16)
        element.word <<= 16;
    return dtype == DG_FLOAT64 ? element.wide : element.single;
}

static int64_t saturated(dg_dtype dtype, double value)
{
    if (isnan(value))
        return 0;
    if (value <= (double)dtype_min(dtype))
        return dtype_min(dtype);
    if (dtype == DG_UINT64)
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    return value >= (double)dtype_max(dtype) ? dtype_max(dtype) : (int64_t)value;
}

void element_store_float(dg_dtype dtype, void *address, double value)
{
    float single = (float)value;
    if (dtype == DG_FLOAT64) {
        memcpy(address, &value, sizeof value);
    } else if (dtype == DG_FLOAT32) {
        memcpy(address, &single, sizeof single);
    } else if (dtype_is_half(dtype)) {
        uint16_t bits = dtype == DG_FLOAT16 ? float16_bits(single) : bfloat16_bits(single);
        memcpy(address, &bits, sizeof bits);
    } else {
        element_store_int(dtype, address, dtype == DG_BOOL ? value != 0 : saturated(dtype, value));
    }
}

void element_convert(dg_dtype to, void *address, dg_dtype from, const void *source)
{
    if (dtype_is_float(from) || to == DG_FLOAT64) {
        element_store_float(to, address, element_load_float(from, source));
        return;
    }
    int64_t value = element_load_int(from, source);
    if (dtype_is_float(to)) /* Going through a double would round twice. */
        element_store_float(to, address, from == DG_UINT64 ? (float)(uint64_t)value : (float)value);
    else
        element_store_int(to, address, value);
}
