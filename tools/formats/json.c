#include "tools/formats/json.h"

#include "base/error.h"
#include "base/text.h"
#include "jit/inspect/sizes.h"
#include "tools/io/unicode.h"

#define DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6))

static void expect_memory(bool succeeded)
{
    if (!succeeded)
        raise_error(DG_ERROR_MEMORY, "out of memory for a JSON report");
}

static void release_document(void *document)
{
    json_decref(document);
}

json_t *document_new(void)
{
    json_t *document = json_object();
    expect_memory(document);
    arena_defer(scratch(), release_document, document);
    return document;
}

const char *document_text(const json_t *document)
{
    size_t length = json_dumpb(document, NULL, 0, DUMP_FLAGS);
    char *line = arena_alloc(scratch(), length + 2, 1);
    expect_memory(length && json_dumpb(document, line, length, DUMP_FLAGS) == length);
    line[length] = '\n';
    return line;
}

static const char *valid_utf8(const char *string)
{
    if (!string)
        return NULL;
    text out = {.owner = scratch()};
    while (*string) {
        const char *start = string;
        if (utf8_take(&string) == UTF8_INVALID)
            text_add(&out, "\xef\xbf\xbd");
        else
            text_add_bytes(&out, start, (size_t)(string - start));
    }
    return text_string(&out);
}

/* Keys must be valid UTF-8. Only put_string_map and put_sizes take keys from users, and both
 * sanitise them. */
static json_t *put(json_t *parent, const char *key, json_t *value)
{
    int failed =
        key ? json_object_set_new(parent, key, value) : json_array_append_new(parent, value);
    expect_memory(!failed);
    return value;
}

json_t *put_object(json_t *parent, const char *key)
{
    return put(parent, key, json_object());
}

json_t *put_array(json_t *parent, const char *key)
{
    return put(parent, key, json_array());
}

void put_null(json_t *parent, const char *key)
{
    put(parent, key, json_null());
}

void put_bool(json_t *parent, const char *key, bool value)
{
    put(parent, key, json_boolean(value));
}

void put_integer(json_t *parent, const char *key, int64_t value)
{
    put(parent, key, json_integer(value));
}

void put_real(json_t *parent, const char *key, double value)
{
    put(parent, key, json_real(value));
}

void put_optional(json_t *parent, const char *key, int64_t value)
{
    put(parent, key, value < 0 ? json_null() : json_integer(value));
}

void put_string(json_t *parent, const char *key, const char *value)
{
    put(parent, key, value ? json_string(valid_utf8(value)) : json_null());
}

void put_strings(json_t *parent, const char *key, const char *const *values, int count)
{
    json_t *list = put_array(parent, key);
    for (int i = 0; i < count; i++)
        put_string(list, NULL, values[i]);
}

void put_string_map(json_t *parent, const char *key, const char *const *keys,
                    const char *const *values, int count)
{
    json_t *object = put_object(parent, key);
    for (int i = 0; i < count; i++)
        put_string(object, valid_utf8(keys[i]), values[i]);
}

void put_sizes(json_t *parent, const char *key, const dg_dim_sizes *sizes)
{
    json_t *object = put_object(parent, key);
    for (int i = 0; i < sizes->count; i++)
        put_integer(object, valid_utf8(sizes->dims[i]), sizes->sizes[i]);
}

void put_point(json_t *parent, const char *key, const dg_dim_sizes *point)
{
    if (point->count > 0)
        put_sizes(parent, key, point);
    else
        put_null(parent, key);
}

static void put_tensor(json_t *list, const dg_tensor_info *tensor)
{
    json_t *object = put_object(list, NULL);
    put_string(object, "name", tensor->name);
    put_string(object, "dtype", tensor->has_dtype ? dg_dtype_name(tensor->dtype) : NULL);
    json_t *axes = put(object, "shape", tensor->rank < 0 ? json_null() : json_array());
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->sizes[axis] >= 0)
            put_integer(axes, NULL, tensor->sizes[axis]);
        else
            put_string(axes, NULL, tensor->dims[axis]);
    }
    if (tensor->layout)
        put_string(object, "layout", tensor->layout);
}

void put_tensors(json_t *parent, const char *key, const dg_tensor_info *const *tensors, int count)
{
    json_t *list = put_array(parent, key);
    for (int i = 0; i < count; i++)
        put_tensor(list, tensors[i]);
}

void put_guard(json_t *parent, const char *key, const dg_guard_info *guard)
{
    json_t *object = put(parent, key, guard ? json_object() : json_null());
    if (!guard)
        return;
    put_string(object, "expr", guard->expr);
    put_string(object, "where", guard->where);
    put_string(object, "why", guard->why);
    if (guard->implied_by)
        put_string(object, "implied_by", guard->implied_by);
}

void put_guards(json_t *parent, const char *key, const dg_guard_list *guards)
{
    json_t *list = put_array(parent, key);
    for (int i = 0; i < guards->count; i++)
        put_guard(list, NULL, guards->items[i]);
}

void put_memory(json_t *parent, const char *key, const memory_bound *bytes)
{
    json_t *object = put_object(parent, key);
    put_optional(object, "workspace_bytes", bytes->workspace);
    put_optional(object, "output_bytes", bytes->outputs);
    put_optional(object, "weight_bytes", bytes->weights);
}

json_t *put_variant(json_t *parent, const char *key, const dg_variant_info *variant)
{
    json_t *object = put_object(parent, key);
    put_integer(object, "id", variant->id);
    put_tensors(object, "inputs", variant->inputs, variant->input_count);
    put_tensors(object, "outputs", variant->outputs, variant->output_count);
    put_guards(object, "declarations", &variant->declarations);
    put_guards(object, "guards", &variant->guards);
    put_guards(object, "dropped", &variant->dropped);
    put_guards(object, "requirements", &variant->requirements);
    put_guards(object, "assertions", &variant->assertions);
    put_guards(object, "specialized", &variant->specialized);
    put_memory(
        object, "memory",
        &(memory_bound){variant->workspace_bytes, variant->output_bytes, variant->weight_bytes});
    return object;
}

void put_error(json_t *parent, const char *key, const dg_error *error, const char *input)
{
    json_t *object = put(parent, key, error ? json_object() : json_null());
    if (!error)
        return;
    put_string(object, "kind", dg_status_name(error->kind));
    put_string(object, "message", error->message);
    put_string(object, "where", error->where);
    dg_dim_sizes sizes = counterexample_of(error);
    put_point(object, "counterexample", &sizes);
    if (error->fix_count)
        put_strings(object, "fix", error->fix, error->fix_count);
    else
        put_null(object, "fix");
    put(object, "fix_leaves_out", json_boolean(error->fix_leaves_out));
    if (error->exact_fix_count)
        put_strings(object, "exact_fix", error->exact_fix, error->exact_fix_count);
    else
        put_null(object, "exact_fix");
    put_string(object, "input", input);
}
