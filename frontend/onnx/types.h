/* ONNX's element types, which a file gives by number. */
#ifndef DIMGUARD_FRONTEND_ONNX_TYPES_H
#define DIMGUARD_FRONTEND_ONNX_TYPES_H

#include <dimguard/core.h>

/* False if the element type is not supported. */
bool onnx_dtype(int64_t type, dg_dtype *dtype);

/* Such as "dtype float8e5m2", in the scratch arena. */
const char *onnx_type_text(int64_t type);

/* The bits of an integer type that is narrower than a byte, with the dtype that holds it; else 0.
 */
int onnx_small_integer_bits(int64_t type, dg_dtype *dtype);

#endif
