/* Builds JSON with Jansson. Every value is attached to its parent at once, so that raising leaks
 * nothing. Each `put` adds to an object under the key or, if that is NULL, appends to an array.
 *
 * The format is stable across releases. A key is null where it has no value, and only `layout`,
 * `implied_by` and keys that depend on an option can be absent. The key of a time or a number of
 * bytes includes the unit. */
#ifndef DIMGUARD_TOOLS_FORMATS_JSON_H
#define DIMGUARD_TOOLS_FORMATS_JSON_H

#include <jansson.h>

#include <dimguard/inspect.h>

/* A new root object, which scratch() owns. */
json_t *document_new(void);

/* One line of ASCII, in scratch(). */
const char *document_text(const json_t *document);

json_t *put_object(json_t *parent, const char *key);
json_t *put_array(json_t *parent, const char *key);
void put_null(json_t *parent, const char *key);
void put_bool(json_t *parent, const char *key, bool value);
void put_integer(json_t *parent, const char *key, int64_t value);
void put_real(json_t *parent, const char *key, double value);

/* A negative value, which stands for "none" or "unbounded", is null. */
void put_optional(json_t *parent, const char *key, int64_t value);

/* NULL is null. Bytes that are not UTF-8 become U+FFFD, in keys too. */
void put_string(json_t *parent, const char *key, const char *value);
void put_strings(json_t *parent, const char *key, const char *const *values, int count);
void put_string_map(json_t *parent, const char *key, const char *const *keys,
                    const char *const *values, int count);

void put_sizes(json_t *parent, const char *key, const dg_dim_sizes *sizes);

/* As put_sizes, but null if the point has no dims, as when there is no counterexample. */
void put_point(json_t *parent, const char *key, const dg_dim_sizes *point);

void put_tensors(json_t *parent, const char *key, const dg_tensor_info *const *tensors, int count);
void put_guard(json_t *parent, const char *key, const dg_guard_info *guard);
void put_guards(json_t *parent, const char *key, const dg_guard_list *guards);

/* In bytes, or -1 where there is no bound. */
typedef struct memory_bound {
    int64_t workspace;
    int64_t outputs;
    int64_t weights;
} memory_bound;

void put_memory(json_t *parent, const char *key, const memory_bound *bytes);

/* Adds the fields that are known before the variant is compiled. Returns its object. */
json_t *put_variant(json_t *parent, const char *key, const dg_variant_info *variant);

/* `input` names the input file that was being processed. It and `error` may be NULL. */
void put_error(json_t *parent, const char *key, const dg_error *error, const char *input);

#endif
