/* Reads protobuf's wire format from mapped bytes, without copying. Errors are DG_ERROR_DAMAGED. */
#ifndef DIMGUARD_FRONTEND_ONNX_WIRE_H
#define DIMGUARD_FRONTEND_ONNX_WIRE_H

#include <pb.h>

#include "base/file.h"

/* The part of a message that has not been read yet. */
typedef struct wire_message {
    const char *path; /* For errors. */
    file_bytes rest;
} wire_message;

typedef struct wire_field {
    uint32_t number;
    pb_wire_type_t type;
    uint64_t bits;      /* A numeric field's value. */
    wire_message inner; /* The payload of bytes, a string, a message or a packed list. */
} wire_field;

__attribute__((format(printf, 2, 3))) _Noreturn void wire_fail(const char *path, const char *format,
                                                               ...);

/* False at the end of the message. */
bool wire_next(wire_message *message, wire_field *field);

int64_t wire_int(const wire_field *field);
wire_message wire_inner(const wire_field *field);
const char *wire_string(arena *owner, const wire_field *field);

/* Takes the next number out of a repeated field, packed or not. False once there is none. */
bool wire_next_number(wire_field *field, pb_wire_type_t type, uint64_t *bits);

typedef struct wire_entry {
    const char *key;
    const char *value;
} wire_entry;

/* Parses a StringStringEntryProto, into the scratch arena. */
wire_entry wire_parse_entry(wire_message message);

#endif
