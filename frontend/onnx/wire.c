#include "frontend/onnx/wire.h"

#include <pb_decode.h>

#include "base/error.h"

void wire_fail(const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_at(NULL, DG_ERROR_DAMAGED, "%s is damaged or is not an ONNX file: %s", path, reason);
}

static void advance(wire_message *message, size_t bytes)
{
    message->rest.data += bytes;
    message->rest.size -= bytes;
}

/* Reads a numeric value, or for PB_WT_STRING its length prefix. */
static uint64_t read_number(wire_message *message, pb_wire_type_t type)
{
    pb_istream_t stream = pb_istream_from_buffer(message->rest.data, message->rest.size);
    uint64_t bits = 0;
    bool is_decoded = false;
    if (type == PB_WT_VARINT || type == PB_WT_STRING)
        is_decoded = pb_decode_varint(&stream, &bits);
    else if (type == PB_WT_32BIT)
        is_decoded = pb_decode_fixed32(&stream, &bits);
    else if (type == PB_WT_64BIT)
        is_decoded = pb_decode_fixed64(&stream, &bits);
    else
        wire_fail(message->path, "a field is of no known kind");
    if (!is_decoded)
        wire_fail(message->path, "a number is cut short or too long");
    advance(message, message->rest.size - stream.bytes_left);
    return bits;
}

bool wire_next(wire_message *message, wire_field *field)
{
    if (message->rest.size == 0)
        return false;
    *field = (wire_field){.inner.path = message->path};
    pb_istream_t stream = pb_istream_from_buffer(message->rest.data, message->rest.size);
    bool at_end = false;
    if (!pb_decode_tag(&stream, &field->type, &field->number, &at_end) || field->number == 0)
        wire_fail(message->path, "a field has no valid number");
    advance(message, message->rest.size - stream.bytes_left);
    field->bits = read_number(message, field->type);
    if (field->type == PB_WT_STRING) { /* nanopb's own substreams stop at 4 GiB. */
        if (field->bits > message->rest.size)
            wire_fail(message->path, "it is cut short");
        field->inner.rest = (file_bytes){message->rest.data, field->bits};
        advance(message, field->bits);
    }
    return true;
}

static void expect_type(const wire_field *field, pb_wire_type_t type)
{
    if (field->type != type)
        wire_fail(field->inner.path, "field %u is of the wrong kind", field->number);
}

int64_t wire_int(const wire_field *field)
{
    expect_type(field, PB_WT_VARINT);
    return (int64_t)field->bits;
}

wire_message wire_inner(const wire_field *field)
{
    expect_type(field, PB_WT_STRING);
    return field->inner;
}

const char *wire_string(arena *owner, const wire_field *field)
{
    file_bytes bytes = wire_inner(field).rest;
    if (memchr(bytes.data, '\0', bytes.size))
        wire_fail(field->inner.path, "a name holds a zero byte");
    return arena_strndup(owner, (const char *)bytes.data, bytes.size);
}

bool wire_next_number(wire_field *field, pb_wire_type_t type, uint64_t *bits)
{
    if (field->type != PB_WT_STRING) {
        expect_type(field, type);
        *bits = field->bits;
        field->type = PB_WT_STRING; /* From now on it reads as an empty packed list. */
        return true;
    }
    if (field->inner.rest.size == 0)
        return false;
    *bits = read_number(&field->inner, type);
    return true;
}

wire_entry wire_parse_entry(wire_message message)
{
    enum {
        ENTRY_KEY = 1,
        ENTRY_VALUE = 2
    };
    wire_entry entry = {"", ""};
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == ENTRY_KEY)
            entry.key = wire_string(scratch(), &field);
        else if (field.number == ENTRY_VALUE)
            entry.value = wire_string(scratch(), &field);
    }
    return entry;
}
