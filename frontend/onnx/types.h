/* ONNX's element types, which a file gives by number. */
#ifndef DIMGUARD_FRONTEND_ONNX_TYPES_H
#define DIMGUARD_FRONTEND_ONNX_TYPES_H

#include <dimguard/core.h>

/* False if the element type is not supported. */
bool onnx_dtype(int64_t type, dg_dtype *dtype);

/* Such as "dtype float8e5m2", in the scratch arena. */
const char *onnx_type_text(int64_t type);

/* The bits of a type that only weights may have, with the dtype that holds it; else 0. These are
 * integers narrower than a byte, and floats of at most a byte, which are held as their codes. */
int onnx_small_integer_bits(int64_t type, dg_dtype *dtype);

bool onnx_is_narrow_float(int64_t type);

/* Gives the value of each code of such a float, and returns their number; 0 for any other type. */
int onnx_narrow_float_values(int64_t type, float values[UINT8_MAX + 1]);

#endif
