/* Tensors in a file: their sizes, and where their data lies. */
#include "frontend/onnx/proto.h"

#include "base/error.h"
#include "base/file_kind.h"
#include "frontend/onnx/external.h"
#include "frontend/onnx/types.h"
#include "frontend/ops/common/composites.h"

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

/* The protobuf field that holds the elements when they are not raw bytes. */
static uint32_t typed_data_field(dg_dtype dtype)
{
    switch (dtype) {
    case DG_FLOAT32:
        return TENSOR_FLOATS;
    case DG_FLOAT64:
        return TENSOR_DOUBLES;
    case DG_INT64:
        return TENSOR_INT64S;
    case DG_UINT32:
    case DG_UINT64:
        return TENSOR_UINT64S;
    default:
        return TENSOR_INT32S;
    }
}

static pb_wire_type_t element_wire_type(uint32_t field)
{
    if (field == TENSOR_FLOATS)
        return PB_WT_32BIT;
    return field == TENSOR_DOUBLES ? PB_WT_64BIT : PB_WT_VARINT;
}

/* The elements of a tensor that stores them in a typed field, such as float_data. A packed list of
 * floats is used in place. */
static file_bytes read_typed_data(onnx_file *file, wire_message message, dg_dtype dtype,
                                  size_t wanted)
{
    size_t width = dg_dtype_size(dtype);
    pb_wire_type_t wire_type = element_wire_type(typed_data_field(dtype));
    if (wanted / width > message.rest.size) /* An element takes at least a byte. */
        return (file_bytes){0};
    file_bytes whole = message.rest;
    unsigned char *data = NULL;
    size_t size = 0;
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number != typed_data_field(dtype))
            continue;
        if (wire_type != PB_WT_VARINT && size == 0 && field.inner.rest.size == wanted && wanted > 0)
            return field.inner.rest;
        if (!data)
            data = arena_alloc(file->weights_arena, wanted, 1);
        for (uint64_t bits = 0; wire_next_number(&field, wire_type, &bits); size += width) {
            if (size < wanted)
                memcpy(data + size, &bits, width);
        }
    }
    file_page_out(file->weights_arena, whole);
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

/* `raw` is the field of raw bytes, which is empty if the data lies elsewhere. */
static void find_data(onnx_file *file, onnx_tensor *tensor, wire_message message, file_bytes raw,
                      const external_ref *ref)
{
    size_t wanted =
        (size_t)rt_tensor_numel(&tensor->plain) * dg_dtype_size((dg_dtype)tensor->plain.dtype);
    size_t per_byte = tensor->narrow_bits ? (size_t)(8 / tensor->narrow_bits) : 1;
    wanted = (wanted + per_byte - 1) / per_byte;
    file_bytes data = raw;
    if (ref->is_used)
        data = external_data(file, tensor->name, ref, wanted);
    else if (raw.size == 0)
        data = read_typed_data(file, message, (dg_dtype)tensor->plain.dtype, wanted);
    if (data.size != wanted)
        wire_fail(file->path, "'%s' has %zu bytes of data, and its sizes need %zu", tensor->name,
                  data.size, wanted);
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
    external_ref ref = {.location = ""};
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
            external_parse_entry(wire_inner(&field), &ref);
        } else if (field.number == TENSOR_LOCATION) {
            ref.is_used = wire_int(&field) != 0;
        }
    }
    dg_dtype dtype = DG_FLOAT32;
    if (tensor->type == 0)
        wire_fail(file->path, "the tensor '%s' has no element type", tensor->name);
    tensor->narrow_bits = is_initialiser ? onnx_narrow_bits(tensor->type, &dtype) : 0;
    if (!tensor->narrow_bits && !onnx_dtype(tensor->type, &dtype)) {
        onnx_note_unsupported(file, onnx_type_text(tensor->type));
        return tensor;
    }

    tensor->plain = describe(file, tensor, dtype, &sizes);
    find_data(file, tensor, message, data, &ref);
    return tensor;
}

dg_tensor *onnx_tensor_value(const onnx_tensor *tensor)
{
    const rt_tensor *plain = &tensor->plain;
    if (tensor->narrow_bits == 0 || tensor->narrow_bits == 8)
        return dg_freeze(tensor_from_descriptor(plain));
    int64_t count = rt_tensor_numel(plain);
    int64_t per_byte = 8 / tensor->narrow_bits;
    rt_tensor bytes =
        rt_tensor_describe(DG_UINT8, 2, (int64_t[]){1, (count + per_byte - 1) / per_byte});
    bytes.data = plain->data;
    bytes.buffer = plain->buffer;
    dg_tensor *numbers = op_unpack_bits(dg_freeze(tensor_from_descriptor(&bytes)),
                                        tensor->narrow_bits, plain->dtype == DG_INT8);
    dg_shape sizes = {.rank = (int)plain->rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = sym_const(plain->sizes[axis]);
    return dg_reshape(dg_narrow(numbers, 1, 0, count), sizes);
}

static const onnx_tensor *parse_tensor_file(onnx_file *file, wire_message contents)
{
    CATCH(frame) {
        if (error_status() == DG_ERROR_DAMAGED)
            file_expect_no_other_kind(contents.rest, file->path, "an ONNX tensor");
        raise_again();
    }
    return onnx_parse_tensor(file, contents, false);
}

dg_tensor *onnx_read_tensor_file(const char *path, const char **name)
{
    wire_message contents;
    model_files files = {.owner = scratch()};
    onnx_file *file = onnx_open(&files, path, &contents);
    const onnx_tensor *tensor = parse_tensor_file(file, contents);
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
    return tensor_from_descriptor(&copy);
}
