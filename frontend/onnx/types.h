/* ONNX's element types, which a file gives by number. */
#ifndef DIMGUARD_FRONTEND_ONNX_TYPES_H
#define DIMGUARD_FRONTEND_ONNX_TYPES_H

#include <dimguard/core.h>

/* False if the element type is not supported. */
bool onnx_dtype(int64_t type, dg_dtype *dtype);

/* Such as "dtype float8e5m2", in the scratch arena. */
const char *onnx_type_text(int64_t type);

/* A narrow type is an integer of under 8 bits or a float of at most 8 bits, and only weights may
 * have one. Returns its width in bits, or 0 for any other type. `dtype` gets the 8-bit integer
 * dtype that stores an element, or a float's bit pattern. */
int onnx_narrow_bits(int64_t type, dg_dtype *dtype);

bool onnx_is_narrow_float(int64_t type);

/* Fills `values` with the value of each bit pattern of a narrow float type. Returns the number of
 * patterns, or 0 for any other type. */
int onnx_narrow_float_values(int64_t type, float values[UINT8_MAX + 1]);

#endif
