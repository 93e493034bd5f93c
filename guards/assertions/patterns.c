#include "guards/assertions/patterns.h"

#include <inttypes.h>

#include "base/memory.h"
#include "ir/internal.h"

/* With up to this many inputs, every proper subset is tried as a group (see pattern_iterator_next).
 * With more, only single inputs are. It also caps how many dims give a constant pattern. */
#define MAX_GROUPED 4
#define MAX_PREFIX_LENGTH 3
#define LARGE_VALUE 1000000

int64_t pattern_element(const data_pattern *pattern, int64_t index)
{
    switch (pattern->kind) {
    case PATTERN_RAMP:
        return pattern->first * index;
    case PATTERN_ALTERNATING:
        return index % 2 == 0 ? pattern->first : pattern->rest;
    case PATTERN_PREFIX:
        return index < pattern->length ? pattern->first : pattern->rest;
    default:
        return pattern->first;
    }
}

static const char *element_text(const data_pattern *pattern, int64_t index, dg_dtype dtype)
{
    int64_t value = pattern_element(pattern, index);
    if (dtype == DG_BOOL)
        return value ? "true" : "false";
    int64_t stored = 0;
    element_convert(dtype, &stored, DG_INT64, &value);
    return arena_format(scratch(), "%.15g", element_load_float(dtype, &stored));
}

const char *pattern_text(const data_pattern *pattern, dg_dtype dtype)
{
    const char *first = element_text(pattern, 0, dtype);
    if (pattern->kind == PATTERN_CONSTANT)
        return arena_format(scratch(), "all %s", first);
    if (pattern->kind == PATTERN_PREFIX)
        return arena_format(scratch(), "%s in its first %" PRId64 " and then %s", first,
                            pattern->length, element_text(pattern, pattern->length, dtype));
    return arena_format(scratch(), "%s, %s, %s and so on", first, element_text(pattern, 1, dtype),
                        element_text(pattern, 2, dtype));
}

static void add_constant(pattern_iterator *iterator, int64_t value)
{
    for (int i = 0; i < iterator->patterns.count; i++) {
        if (iterator->patterns.items[i].first == value)
            return;
    }
    VEC_PUSH(scratch(), &iterator->patterns, (data_pattern){.first = value});
}

pattern_iterator pattern_iterator_new(const assertion_sources *sources, int_vec varied,
                                      const int64_t *dims)
{
    static const int64_t constants[] = {1, 2, 0, -1, LARGE_VALUE, -LARGE_VALUE};
    /* A mask's two values, and a token beside a padding token of 0 or 1. */
    static const int64_t pairs[][2] = {{1, 0}, {0, 1}, {2, 1}, {1, 2}};
    pattern_iterator iterator = {.varied = varied};
    for (int i = 0; i < COUNT_OF(constants); i++)
        add_constant(&iterator, constants[i]);
    for (int i = 0; i < sources->compared.count; i++)
        add_constant(&iterator, sources->compared.items[i]);
    for (int i = 0; i < sources->scaling.count && i < MAX_GROUPED; i++)
        add_constant(&iterator, dims[sources->scaling.items[i]->id] - 1);
    VEC_PUSH(scratch(), &iterator.patterns, (data_pattern){PATTERN_RAMP, .first = 1});
    VEC_PUSH(scratch(), &iterator.patterns, (data_pattern){PATTERN_RAMP, .first = -1});
    for (int length = 0; length <= MAX_PREFIX_LENGTH; length++) {
        for (int i = 0; i < COUNT_OF(pairs); i++)
            VEC_PUSH(scratch(), &iterator.patterns,
                     (data_pattern){length ? PATTERN_PREFIX : PATTERN_ALTERNATING, pairs[i][0],
                                    pairs[i][1], length});
    }
    return iterator;
}

bool pattern_iterator_next(pattern_iterator *iterator, data_pattern *inputs)
{
    int count = iterator->varied.count;
    if (count == 0)
        return iterator->next++ == 0;
    /* A group is a set of inputs that hold a constant instead of the pattern. Group 0 is empty, and
     * every other is tried twice: with 0 and with 1. */
    int groups = count <= MAX_GROUPED ? (1 << count) - 1 : count + 1;
    int mix = iterator->next / iterator->patterns.count + 1;
    const data_pattern *pattern =
        &iterator->patterns.items[iterator->next++ % iterator->patterns.count];
    int group = mix / 2;
    for (int i = 0; group < groups && i < count; i++) {
        bool is_in_group = count <= MAX_GROUPED ? group >> i & 1 : group == i + 1;
        inputs[iterator->varied.items[i]] =
            is_in_group ? (data_pattern){.first = mix % 2} : *pattern;
    }
    return group < groups;
}
