/* Tensors whose data lies in other files of the model's folder. */
#ifndef DIMGUARD_FRONTEND_ONNX_EXTERNAL_H
#define DIMGUARD_FRONTEND_ONNX_EXTERNAL_H

#include "frontend/onnx/proto.h"

typedef struct external_place {
    bool is_used;
    const char *location;
    const char *offset; /* NULL if it is not given, like the next. */
    const char *length;
} external_place;

/* Reads one key and its value. */
void external_parse_entry(wire_message message, external_place *place);

/* The tensor's bytes: `wanted` of them, unless the place gives a length. */
file_bytes external_data(onnx_file *file, const char *tensor, const external_place *place,
                         size_t wanted);

#endif
