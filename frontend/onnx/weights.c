/* Tensors in a file: their types, and where their data lies. */
#include "frontend/onnx/proto.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/memory.h"

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
};

/* By ONNX's number. `field` holds the elements when they are not raw bytes. */
static const struct {
    const char *refused;
    dg_dtype dtype;
    uint32_t field;
    int bits; /* Set if an initialiser may have the type all the same, as that dtype. */
} types[] = {
    {.refused = "undefined"},
    {NULL, DG_FLOAT32, TENSOR_FLOATS, 0},
    {NULL, DG_UINT8, TENSOR_INT32S, 0},
    {NULL, DG_INT8, TENSOR_INT32S, 0},
    {NULL, DG_UINT16, TENSOR_INT32S, 0},
    {NULL, DG_INT16, TENSOR_INT32S, 0},
    {NULL, DG_INT32, TENSOR_INT32S, 0},
    {NULL, DG_INT64, TENSOR_INT64S, 0},
    {.refused = "string"},
    {NULL, DG_BOOL, TENSOR_INT32S, 0},
    {NULL, DG_FLOAT16, TENSOR_INT32S, 0},
    {NULL, DG_FLOAT64, TENSOR_DOUBLES, 0},
    {NULL, DG_UINT32, TENSOR_UINT64S, 0},
    {NULL, DG_UINT64, TENSOR_UINT64S, 0},
    {.refused = "complex64"},
    {.refused = "complex128"},
    {NULL, DG_BFLOAT16, TENSOR_INT32S, 0},
    {.refused = "float8e4m3fn"},
    {.refused = "float8e4m3fnuz"},
    {.refused = "float8e5m2"},
    {.refused = "float8e5m2fnuz"},
    {"uint4", DG_UINT8, TENSOR_INT32S, 4},
    {"int4", DG_INT8, TENSOR_INT32S, 4},
    {.refused = "float4e2m1"},
    {.refused = "float8e8m0"},
    {"uint2", DG_UINT8, TENSOR_INT32S, 2},
    {"int2", DG_INT8, TENSOR_INT32S, 2},
};

bool onnx_dtype(int64_t type, dg_dtype *dtype)
{
    if (type < 0 || type >= COUNT_OF(types) || types[type].refused)
        return false;
    *dtype = types[type].dtype;
    return true;
}

const char *onnx_type_text(int64_t type)
{
    if (type < 0 || type >= COUNT_OF(types))
        return arena_format(scratch(), "dtype number %" PRId64, type);
    const char *name = types[type].refused;
    return arena_format(scratch(), "dtype %s", name ? name : dg_dtype_name(types[type].dtype));
}

/* Where mappings and decoded elements live, which tensors may need after the model is gone. */
static arena *weights_arena(const onnx_file *file)
{
    return file->weights->context;
}

onnx_file *onnx_open(arena *owner, const char *path, wire_message *contents)
{
    onnx_file *file = ARENA_NEW(owner, onnx_file);
    file->path = arena_strdup(owner, path);
    file->arena = owner;
    arena *weights = arena_new_child(owner);
    *contents = (wire_message){file->path, file_copy_or_map(weights, path)};
    file->weights =
        rt_buffer_wrap((void *)contents->rest.data, contents->rest.size, arena_free, weights);
    arena_cancel(owner, weights);
    rt_buffer_defer(owner, file->weights);
    return file;
}

typedef struct external_place {
    bool is_used;
    const char *location;
    const char *offset;
    const char *length;
} external_place;

static void parse_external_entry(wire_message message, external_place *place)
{
    const char *key = "";
    const char *value = "";
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == 1)
            key = wire_string(scratch(), &field);
        else if (field.number == 2)
            value = wire_string(scratch(), &field);
    }
    if (strcmp(key, "location") == 0)
        place->location = value;
    else if (strcmp(key, "offset") == 0)
        place->offset = value;
    else if (strcmp(key, "length") == 0)
        place->length = value;
}

/* The name is judged as it is written, so that a link placed in the folder may lead anywhere. */
static bool stays_in_folder(const char *location)
{
    return *location != '\0' && *location != '/' &&
           !strstr(arena_format(scratch(), "/%s/", location), "/../");
}

static file_bytes external_file(onnx_file *file, const char *tensor, const char *location)
{
    if (!stays_in_folder(location))
        wire_fail(file->path, "the data of '%s' lies at '%s', which is not inside its folder",
                  tensor, location);
    void **known = map_at_string(file->arena, &file->external_files, location);
    if (!*known) {
        const char *slash = strrchr(file->path, '/');
        int folder_length = slash ? (int)(slash + 1 - file->path) : 0;
        const char *path = arena_format(scratch(), "%.*s%s", folder_length, file->path, location);
        struct stat status;
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
            raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is not a plain file", path);
        file_bytes bytes = file_copy_or_map(weights_arena(file), path);
        *known = ARENA_COPY(file->arena, file_bytes, &bytes, 1);
    }
    return *(const file_bytes *)*known;
}

static size_t byte_count(const onnx_file *file, const char *digits, size_t otherwise)
{
    if (!digits)
        return otherwise;
    char *end = NULL;
    errno = 0;
    long long count = strtoll(digits, &end, 10);
    if (errno != 0 || end == digits || *end != '\0' || count < 0)
        wire_fail(file->path, "'%s' is not a number of bytes", digits);
    return (size_t)count;
}

static file_bytes external_data(onnx_file *file, const char *tensor, const external_place *place,
                                size_t wanted)
{
    file_bytes whole = external_file(file, tensor, place->location);
    size_t offset = byte_count(file, place->offset, 0);
    size_t length = byte_count(file, place->length, 0);
    if (length == 0)
        length = wanted;
    if (offset > whole.size || length > whole.size - offset)
        wire_fail(file->path, "its external data %s ends before '%s' does", place->location,
                  tensor);
    return (file_bytes){whole.data + offset, length};
}

static pb_wire_type_t element_wire_type(uint32_t field)
{
    if (field == TENSOR_FLOATS)
        return PB_WT_32BIT;
    return field == TENSOR_DOUBLES ? PB_WT_64BIT : PB_WT_VARINT;
}

/* The elements of a tensor that lists them as numbers. A packed list of floats is used in place. */
static file_bytes listed_data(onnx_file *file, wire_message message, int64_t type, size_t wanted)
{
    size_t width = dg_dtype_size(types[type].dtype);
    pb_wire_type_t wire_type = element_wire_type(types[type].field);
    if (wanted / width > message.rest.size) /* An element takes at least a byte. */
        return (file_bytes){0};
    unsigned char *data = NULL;
    size_t size = 0;
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number != types[type].field)
            continue;
        if (wire_type != PB_WT_VARINT && size == 0 && field.inner.rest.size == wanted && wanted > 0)
            return field.inner.rest;
        if (!data)
            data = arena_alloc(weights_arena(file), wanted, 1);
        for (uint64_t bits = 0; wire_next_number(&field, wire_type, &bits); size += width) {
            if (size < wanted)
                memcpy(data + size, &bits, width);
        }
    }
    return (file_bytes){data, size};
}

static rt_tensor describe(const onnx_file *file, const onnx_tensor *tensor, dg_dtype dtype,
                          const int64_vec *sizes)
{
    CATCH(frame) {
        if (error_status() == DG_ERROR_SHAPE || error_status() == DG_ERROR_OVERFLOW)
            wire_fail(file->path, "'%s' has impossible sizes", tensor->name);
        raise_again();
    }
    frame.where = tensor->name;
    return rt_tensor_describe(dtype, sizes->count, sizes->items);
}

/* A byte for each element. The first lies in the low bits. */
static file_bytes widen_small_integers(const onnx_file *file, const onnx_tensor *tensor,
                                       file_bytes packed)
{
    size_t count = (size_t)rt_tensor_numel(&tensor->plain);
    unsigned bits = (unsigned)types[tensor->type].bits;
    unsigned sign = tensor->plain.dtype == DG_INT8 ? 1U << (bits - 1) : 0;
    unsigned char *wide = arena_alloc(weights_arena(file), count, 1);
    for (size_t i = 0; i < count; i++) {
        unsigned field = packed.data[i * bits / 8] >> i * bits % 8 & ((1U << bits) - 1);
        wide[i] = (unsigned char)((field ^ sign) - sign);
    }
    return (file_bytes){wide, count};
}

/* `raw` is the field of raw bytes, which is empty if the data lies elsewhere. */
static void find_data(onnx_file *file, onnx_tensor *tensor, wire_message message, file_bytes raw,
                      const external_place *place)
{
    size_t wanted =
        (size_t)rt_tensor_numel(&tensor->plain) * dg_dtype_size((dg_dtype)tensor->plain.dtype);
    size_t in_a_byte = tensor->is_small_integer ? (size_t)(8 / types[tensor->type].bits) : 1;
    wanted = (wanted + in_a_byte - 1) / in_a_byte;
    file_bytes data = raw;
    if (place->is_used)
        data = external_data(file, tensor->name, place, wanted);
    else if (raw.size == 0)
        data = listed_data(file, message, tensor->type, wanted);
    if (data.size != wanted)
        wire_fail(file->path, "'%s' has %zu bytes of data, and its sizes need %zu", tensor->name,
                  data.size, wanted);
    if (tensor->is_small_integer)
        data = widen_small_integers(file, tensor, data);
    tensor->plain.data = wanted > 0 ? (void *)data.data : file->weights->data;
    tensor->plain.buffer = file->weights;
    file->weight_bytes += (int64_t)wanted;
}

const onnx_tensor *onnx_parse_tensor(onnx_file *file, wire_message message, bool is_initialiser)
{
    onnx_tensor *tensor = ARENA_NEW(file->arena, onnx_tensor);
    tensor->name = "";
    int64_vec sizes = {0};
    file_bytes data = {0};
    external_place place = {.location = ""};
    wire_message rest = message;
    for (wire_field field; wire_next(&rest, &field);) {
        if (field.number == TENSOR_DIMS) {
            for (uint64_t size = 0; wire_next_number(&field, PB_WT_VARINT, &size);)
                VEC_PUSH(scratch(), &sizes, (int64_t)size);
        } else if (field.number == TENSOR_TYPE) {
            tensor->type = wire_int(&field);
        } else if (field.number == TENSOR_NAME) {
            tensor->name = wire_string(file->arena, &field);
        } else if (field.number == TENSOR_RAW) {
            data = wire_inner(&field).rest;
        } else if (field.number == TENSOR_EXTERNAL) {
            parse_external_entry(wire_inner(&field), &place);
        } else if (field.number == TENSOR_LOCATION) {
            place.is_used = wire_int(&field) != 0;
        }
    }
    dg_dtype dtype = DG_FLOAT32;
    if (tensor->type == 0)
        wire_fail(file->path, "the tensor '%s' has no element type", tensor->name);
    tensor->is_small_integer = is_initialiser && tensor->type > 0 &&
                               tensor->type < COUNT_OF(types) && types[tensor->type].bits > 0;
    if (tensor->is_small_integer) {
        dtype = types[tensor->type].dtype;
    } else if (!onnx_dtype(tensor->type, &dtype)) {
        onnx_note_unsupported(file, onnx_type_text(tensor->type));
        return tensor;
    }

    tensor->plain = describe(file, tensor, dtype, &sizes);
    find_data(file, tensor, message, data, &place);
    return tensor;
}

dg_tensor *onnx_tensor_value(const onnx_tensor *tensor)
{
    return dg_freeze(tensor_from_plain(&tensor->plain));
}

dg_tensor *onnx_read_tensor_file(const char *path, const char **name)
{
    wire_message contents;
    onnx_file *file = onnx_open(scratch(), path, &contents);
    const onnx_tensor *tensor = onnx_parse_tensor(file, contents, false);
    if (file->unsupported.count > 0)
        raise_at(NULL, DG_ERROR_UNSUPPORTED, "%s has the %s, which is not supported", path,
                 file->unsupported.items[0]);
    if (name)
        *name = tensor->name;
    /* A copy is aligned and writable, as a caller expects of an input. */
    rt_tensor copy = rt_tensor_allocate((dg_dtype)tensor->plain.dtype, (int)tensor->plain.rank,
                                        tensor->plain.sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, &tensor->plain);
    return tensor_from_plain(&copy);
}
