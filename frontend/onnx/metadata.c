#include "frontend/onnx/metadata.h"

#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

/* Protobuf field numbers. */
enum {
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_CUSTOM = 14,
};
enum {
    GRAPH_NAME = 2,
    GRAPH_DESCRIPTION = 10
};
enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

/* The last string field with this number, or an empty string. Unlike a name it may contain zero
 * bytes, which become U+FFFD so that the rest of the string is kept. */
static const char *text_field(arena *owner, wire_message message, uint32_t number)
{
    file_bytes bytes = {0};
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == number && field.type == PB_WT_STRING)
            bytes = field.inner.rest;
    }
    text out = {.owner = owner};
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i])
            text_add_bytes(&out, &bytes.data[i], 1);
        else
            text_add(&out, "\xef\xbf\xbd");
    }
    return text_string(&out);
}

typedef struct custom_map {
    string_vec keys;
    map values;
} custom_map;

static void add_entry(arena *owner, wire_message entry, custom_map *custom)
{
    const char *key = text_field(owner, entry, ENTRY_KEY);
    void **value = map_at_string(owner, &custom->values, key);
    if (!*value)
        VEC_PUSH(owner, &custom->keys, key);
    *value = (void *)text_field(owner, entry, ENTRY_VALUE);
}

const dg_model_metadata *onnx_parse_metadata(arena *owner, wire_message model)
{
    dg_model_metadata *metadata = ARENA_NEW(owner, dg_model_metadata);
    metadata->producer = text_field(owner, model, MODEL_PRODUCER);
    metadata->producer_version = text_field(owner, model, MODEL_PRODUCER_VERSION);
    metadata->domain = text_field(owner, model, MODEL_DOMAIN);
    metadata->description = text_field(owner, model, MODEL_DESCRIPTION);
    wire_message graph = {0};
    custom_map custom = {0};
    for (wire_field field; wire_next(&model, &field);) {
        if (field.number == MODEL_VERSION && field.type == PB_WT_VARINT) {
            metadata->has_version = true;
            metadata->version = wire_int(&field);
        } else if (field.number == MODEL_GRAPH) {
            graph = wire_inner(&field);
        } else if (field.number == MODEL_CUSTOM && field.type == PB_WT_STRING) {
            add_entry(owner, wire_inner(&field), &custom);
        }
    }
    metadata->graph_name = text_field(owner, graph, GRAPH_NAME);
    metadata->graph_description = text_field(owner, graph, GRAPH_DESCRIPTION);

    const char **values = ARENA_ARRAY(owner, const char *, custom.keys.count);
    for (int i = 0; i < custom.keys.count; i++)
        values[i] = map_get_string(&custom.values, custom.keys.items[i]);
    metadata->custom_count = custom.keys.count;
    metadata->custom_keys = custom.keys.items;
    metadata->custom_values = values;
    return metadata;
}
