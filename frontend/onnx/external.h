/* Tensors whose data lies in other files of the model's folder. */
#ifndef DIMGUARD_FRONTEND_ONNX_EXTERNAL_H
#define DIMGUARD_FRONTEND_ONNX_EXTERNAL_H

#include "frontend/onnx/proto.h"

typedef struct external_ref {
    bool is_used;
    const char *location;
    const char *offset; /* NULL if it is not given, like the next. */
    const char *length;
} external_ref;

/* Reads one key and its value. */
void external_parse_entry(wire_message message, external_ref *ref);

/* The tensor's bytes: `wanted` of them, unless the place gives a length. */
file_bytes external_data(onnx_file *file, const char *tensor, const external_ref *ref,
                         size_t wanted);

#endif
