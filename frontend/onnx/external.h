/* Tensors whose data lies in other files of the model's folder. */
#ifndef DIMGUARD_FRONTEND_ONNX_EXTERNAL_H
#define DIMGUARD_FRONTEND_ONNX_EXTERNAL_H

#include "frontend/onnx/proto.h"

typedef struct external_ref {
    bool is_used; /* The tensor's data_location is EXTERNAL. */
    const char *location;
    const char *offset; /* In decimal. This and `length` are NULL if absent. */
    const char *length;
} external_ref;

/* Reads one key and its value. */
void external_parse_entry(wire_message message, external_ref *ref);

/* The tensor's bytes: `wanted` of them, unless `ref` has a length other than 0. */
file_bytes external_data(onnx_file *file, const char *tensor, const external_ref *ref,
                         size_t wanted);

#endif
