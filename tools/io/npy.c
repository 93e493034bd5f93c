#include "tools/io/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/file_kind.h"
#include "base/text.h"
#include "tools/io/array.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define PICKLE_OPCODE 0x80
#define HEADER_ALIGNMENT 64

static const char *const type_codes[DTYPE_COUNT] = {
    [DG_FLOAT32] = "f4", [DG_FLOAT64] = "f8", [DG_FLOAT16] = "f2", [DG_BOOL] = "b1",
    [DG_INT8] = "i1",    [DG_INT16] = "i2",   [DG_INT32] = "i4",   [DG_INT64] = "i8",
    [DG_UINT8] = "u1",   [DG_UINT16] = "u2",  [DG_UINT32] = "u4",  [DG_UINT64] = "u8",
};

/* The header is a Python dict, as in {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}. */
typedef struct header {
    const char *origin;
    const char *next;
    const char *descr;
    bool fortran_order;
    int rank;
    int64_t sizes[DG_MAX_RANK];
} header;

_Noreturn static void raise_damaged(const char *origin, const char *cause)
{
    raise_error(DG_ERROR_DAMAGED, "%s is not a valid .npy array: %s", origin, cause);
}

_Noreturn static void raise_pickled(const char *origin)
{
    raise_error(DG_ERROR_UNSUPPORTED,
                "%s holds pickled Python objects, which are never loaded; save an array of numbers",
                origin);
}

static bool take(header *parsed, const char *word)
{
    while (isspace((unsigned char)*parsed->next))
        parsed->next++;
    if (strncmp(parsed->next, word, strlen(word)) != 0)
        return false;
    parsed->next += strlen(word);
    return true;
}

static void expect(const header *parsed, bool holds)
{
    if (!holds)
        raise_damaged(parsed->origin, "its header is malformed");
}

static const char *take_string(header *parsed)
{
    expect(parsed, take(parsed, "'") || take(parsed, "\""));
    const char *start = parsed->next;
    size_t length = strcspn(start, "'\"");
    expect(parsed, start[length] != '\0');
    parsed->next += length + 1;
    return arena_strndup(scratch(), start, length);
}

static void take_shape(header *parsed)
{
    expect(parsed, take(parsed, "("));
    for (parsed->rank = 0; !take(parsed, ")"); parsed->rank++) {
        if (parsed->rank == DG_MAX_RANK)
            raise_error(DG_ERROR_LIMIT, "%s has more than %d axes", parsed->origin, DG_MAX_RANK);
        char *end = NULL;
        errno = 0;
        parsed->sizes[parsed->rank] = strtoll(parsed->next, &end, 10);
        expect(parsed, isdigit((unsigned char)*parsed->next) && errno == 0);
        parsed->next = end;
        take(parsed, "L"); /* Python 2's suffix for long integers. */
        take(parsed, ",");
    }
}

static header parse_header(const char *dict, const char *origin)
{
    header parsed = {.origin = origin, .next = dict, .rank = -1};
    bool has_order = false;
    expect(&parsed, take(&parsed, "{"));
    while (!take(&parsed, "}")) {
        const char *key = take_string(&parsed);
        expect(&parsed, take(&parsed, ":"));
        if (strcmp(key, "shape") == 0) {
            take_shape(&parsed);
        } else if (strcmp(key, "fortran_order") == 0) {
            parsed.fortran_order = take(&parsed, "True");
            has_order = parsed.fortran_order || take(&parsed, "False");
        } else {
            expect(&parsed, strcmp(key, "descr") == 0);
            if (take(&parsed, "["))
                raise_error(DG_ERROR_UNSUPPORTED, "%s holds records, not plain numbers", origin);
            parsed.descr = take_string(&parsed);
        }
        take(&parsed, ",");
    }
    expect(&parsed, parsed.descr && has_order && parsed.rank >= 0);
    return parsed;
}

static dg_dtype header_dtype(const header *parsed)
{
    const char *code = parsed->descr + strspn(parsed->descr, "<>|=");
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0)
            return (dg_dtype)dtype;
    if (code[0] == 'O')
        raise_pickled(parsed->origin);
    raise_error(DG_ERROR_UNSUPPORTED, "%s has the dtype '%s', not a float, an integer or bool",
                parsed->origin, parsed->descr);
}

bool npy_has_signature(file_bytes bytes)
{
    return bytes.size >= MAGIC_BYTES && memcmp(bytes.data, MAGIC, MAGIC_BYTES) == 0;
}

/* Parses the header, and advances `bytes` to the elements. */
static header take_header(file_bytes *bytes, const char *origin)
{
    if (bytes->size > 0 && bytes->data[0] == PICKLE_OPCODE)
        raise_pickled(origin);
    if (!npy_has_signature(*bytes))
        file_expect_no_other_kind(*bytes, origin, "an .npy array");
    if (bytes->size < MAGIC_BYTES + 2 || !npy_has_signature(*bytes))
        raise_damaged(origin, bytes->size ? "it does not start like one" : "it is empty");
    int version = bytes->data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        raise_error(DG_ERROR_UNSUPPORTED, "%s is in version %d of the .npy format, not 1 to 3",
                    origin, version);
    dg_dtype length_type = version == 1 ? DG_UINT16 : DG_UINT32;
    size_t start = MAGIC_BYTES + 2 + dg_dtype_size(length_type);
    size_t length = 0;
    if (bytes->size >= start)
        length = (size_t)element_load_int(length_type, bytes->data + MAGIC_BYTES + 2);
    if (bytes->size < start + length)
        raise_damaged(origin, "it is cut short in its header");
    const char *dict = arena_strndup(scratch(), (const char *)bytes->data + start, length);
    *bytes = (file_bytes){bytes->data + start + length, bytes->size - start - length};
    return parse_header(dict, origin);
}

static void expect_elements(const header *parsed, dg_dtype dtype, size_t present)
{
    size_t promised = dg_dtype_size(dtype);
    for (int axis = 0; axis < parsed->rank; axis++)
        if (__builtin_mul_overflow(promised, parsed->sizes[axis], &promised))
            raise_damaged(parsed->origin, "its shape is impossibly large");
    if (promised != present)
        raise_damaged(parsed->origin,
                      arena_format(scratch(), "%sits shape needs %zu bytes and it has %zu",
                                   present < promised ? "it is cut short; " : "", promised,
                                   present));
}

static void swap_bytes(unsigned char *data, size_t bytes, size_t width)
{
    for (unsigned char *element = data; element < data + bytes; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            unsigned char held = element[low];
            element[low] = element[high];
            element[high] = held;
        }
}

rt_tensor npy_read(arena *owner, file_bytes bytes, const char *origin)
{
    header parsed = take_header(&bytes, origin);
    dg_dtype dtype = header_dtype(&parsed);
    expect_elements(&parsed, dtype, bytes.size);

    rt_tensor tensor = array_allocate(owner, dtype, parsed.rank, parsed.sizes);
    rt_tensor stored = tensor;
    stored.data = (void *)bytes.data;
    for (int axis = 0; parsed.fortran_order && axis < parsed.rank; axis++)
        stored.strides[axis] = axis ? stored.strides[axis - 1] * stored.sizes[axis - 1] : 1;
    rt_tensor_copy(&tensor, &stored);

    if (parsed.descr[0] == '>')
        swap_bytes(tensor.data, bytes.size, dg_dtype_size(dtype));
    /* NumPy takes any byte but 0 as true; kernels expect 1. */
    return dtype == DG_BOOL ? array_convert(owner, &tensor, DG_BOOL) : tensor;
}

static file_bytes format_header(const rt_tensor *tensor)
{
    const size_t start = MAGIC_BYTES + 4;
    text out = {.owner = scratch()};
    text_add_bytes(&out, MAGIC "\1\0\0\0", start);
    text_format(&out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dg_dtype_size((dg_dtype)tensor->dtype) == 1 ? '|' : '<', type_codes[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&out, "%s%" PRId64, axis ? ", " : "", tensor->sizes[axis]);
    text_add(&out, tensor->rank == 1 ? ",), }" : "), }");
    while ((out.length + 1) % HEADER_ALIGNMENT)
        text_add(&out, " ");
    text_add(&out, "\n");
    element_store_int(DG_UINT16, out.chars + MAGIC_BYTES + 2, (int64_t)(out.length - start));
    return (file_bytes){(const unsigned char *)out.chars, out.length};
}

void npy_write(const char *path, const rt_tensor *tensor)
{
    CATCH(frame)
        raise_again();
    dg_dtype dtype = tensor->dtype == DG_BFLOAT16 ? DG_FLOAT32 : (dg_dtype)tensor->dtype;
    bool as_it_is = dtype == tensor->dtype && rt_tensor_is_contiguous(tensor);
    rt_tensor plain = as_it_is ? *tensor : array_convert(scratch(), tensor, dtype);
    file_bytes parts[] = {
        format_header(&plain),
        {plain.data, (size_t)rt_tensor_numel(&plain) * dg_dtype_size(dtype)},
    };
    file_write(path, parts, 2);
}
