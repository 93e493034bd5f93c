/* The exporter lists a range for each distinct size of the inputs, in order of first appearance,
 * and then for each symbol that appears only inside other sizes. It renames symbols to the user's
 * names everywhere but in this list, so ranges are mostly matched to dims by their order. */
#include "frontend/onnx/exported_ranges.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "symbolic/sym.h"

#define RANGE_START ": VR["
#define OPERATORS "+-*/"
/* The most ranges beyond one for each distinct dim. Each count up to it is a bit of a uint64_t. */
#define MAX_SPARE_RANGES 63

typedef struct exported_range {
    const char *size; /* Such as "s0" or "2*s0 + 1". */
    int64_t min;
    int64_t max; /* 0 if there is none. */
    /* The size is factor * root + offset. `root` is NULL if the size has another form. */
    const char *root;
    int64_t factor;
    int64_t offset;
    const char *dim; /* NULL unless the match is certain. */
} exported_range;

typedef VEC(exported_range) range_vec;

/* An input's size that may have contributed the next range to the list. */
typedef struct source {
    const char *dim; /* NULL for an input that may be a Python int, which gets a symbol too. */
    /* It may have no range: `dim` is NULL, or repeats an earlier name. A repeat can still have one,
     * since the user may give two symbols one name. */
    bool is_optional;
} source;

typedef VEC(source) source_vec;

/* Sets `factor`, `root` and `offset` from the text of the size. */
static void read_linear_form(exported_range *range)
{
    char *rest = (char *)range->size;
    range->factor = isdigit((unsigned char)*rest) ? strtoll(rest, &rest, 10) : 1;
    const char *root = rest + (*rest == '*');
    size_t length = *root == 's' ? 1 + strspn(root + 1, "0123456789") : 0;
    rest = (char *)root + length;
    if (strncmp(rest, " + ", 3) == 0 || strncmp(rest, " - ", 3) == 0) {
        bool is_negative = rest[1] == '-';
        range->offset = isdigit((unsigned char)rest[3]) ? strtoll(rest + 3, &rest, 10) : 0;
        range->offset *= is_negative ? -1 : 1;
    }
    if (length > 1 && !*rest && range->factor > 0)
        range->root = arena_strndup(scratch(), root, length);
}

/* Parses the exporter's list, skipping the data-dependent sizes. */
static range_vec parse_ranges(const char *text)
{
    range_vec ranges = {0};
    for (const char *end = NULL; text && (end = strstr(text, RANGE_START));
         text = strchr(end, ']')) {
        text += strspn(text, "{], ");
        exported_range result = {.size = arena_strndup(scratch(), text, (size_t)(end - text))};
        char *rest = NULL;
        result.min = strtoll(end + strlen(RANGE_START), &rest, 10);
        result.max = strtoll(rest + strspn(rest, ", "), NULL, 10);
        read_linear_form(&result);
        if (*result.size != 'u')
            VEC_PUSH(scratch(), &ranges, result);
    }
    return ranges;
}

static bool is_symbol(const exported_range *range)
{
    return range->root && strcmp(range->root, range->size) == 0;
}

/* Lists the sources in input order, and adds each dim's name to the set `is_dim`. */
static source_vec sources_of(const dg_model_info *info, map *is_dim)
{
    source_vec sources = {0};
    for (int i = 0; i < info->input_count; i++) {
        const dg_tensor_info *input = info->inputs[i];
        if (input->dtype == DG_INT64 &&
            (input->rank == 0 || (input->rank == 1 && input->sizes[0] == 1)))
            VEC_PUSH(scratch(), &sources, (source){NULL, true});
        for (int axis = 0; axis < input->rank; axis++) {
            if (!input->dims[axis])
                continue;
            void **seen = map_at_string(scratch(), is_dim, input->dims[axis]);
            VEC_PUSH(scratch(), &sources, (source){input->dims[axis], *seen != NULL});
            *seen = is_dim;
        }
    }
    return sources;
}

typedef struct matching {
    range_vec ranges;
    source_vec sources;
    map is_dim;  /* The names of the inputs' dims. */
    map is_size; /* The sizes that the list names. */
} matching;

/* Whether the range at `index` may belong to this source. */
static bool may_match(const matching *m, source from, int index)
{
    if (index >= m->ranges.count)
        return false;
    const exported_range *range = &m->ranges.items[index];
    if (from.dim &&
        (map_get_string(&m->is_size, from.dim) || map_get_string(&m->is_dim, range->size)))
        return !from.is_optional && strcmp(from.dim, range->size) == 0;
    /* Only a name that comes with no bounds can be given twice. */
    if (from.dim && from.is_optional && range->max != 0)
        return false;
    return is_symbol(range) == !(from.dim && strpbrk(from.dim, OPERATORS));
}

/* A mask in which bit i is set if the sources may account for just the first `needed` + i ranges.
 * That holds if each remaining range is for the root of another size. */
static uint64_t valid_endings(const range_vec *ranges, int needed)
{
    map is_root = {0};
    for (int i = 0; i < ranges->count; i++) {
        if (ranges->items[i].root && !is_symbol(&ranges->items[i]))
            *map_at_string(scratch(), &is_root, ranges->items[i].root) = &is_root;
    }
    uint64_t endings = 0;
    for (int used = ranges->count; used >= needed; used--) {
        endings |= (uint64_t)1 << (used - needed);
        if (used == 0 || !map_get_string(&is_root, ranges->items[used - 1].size))
            break;
    }
    return endings;
}

/* Assigns a range to a dim if all order-preserving matchings of ranges to their sources agree. Sets
 * of partial matchings are masks, in which bit k means that k optional sources have a range so far.
 * A backward pass finds those that can be completed from each source on, and a forward pass follows
 * them. */
static void match_by_order(matching *m)
{
    int count = m->sources.count;
    int *required = ARENA_ARRAY(scratch(), int, count + 1); /* Non-optional sources so far. */
    for (int i = 0; i < count; i++)
        required[i + 1] = required[i] + !m->sources.items[i].is_optional;
    int spare = m->ranges.count - required[count];
    if (spare < 0 || spare > MAX_SPARE_RANGES)
        return;
    uint64_t *can_end = ARENA_ARRAY(scratch(), uint64_t, count + 1);
    can_end[count] = valid_endings(&m->ranges, required[count]);
    for (int i = count - 1; i >= 0; i--) {
        source from = m->sources.items[i];
        can_end[i] = from.is_optional ? can_end[i + 1] : 0;
        for (int optionals = 0; optionals <= spare; optionals++) {
            if (may_match(m, from, required[i] + optionals))
                can_end[i] |= can_end[i + 1] >> from.is_optional & (uint64_t)1 << optionals;
        }
    }
    bool *is_disputed = ARENA_ARRAY(scratch(), bool, m->ranges.count);
    uint64_t reachable = can_end[0] & 1;
    for (int i = 0; i < count; i++) {
        source from = m->sources.items[i];
        uint64_t next = from.is_optional ? reachable & can_end[i + 1] : 0;
        for (int optionals = 0; optionals <= spare; optionals++) {
            uint64_t after =
                (reachable & (uint64_t)1 << optionals) << from.is_optional & can_end[i + 1];
            if (!after || !may_match(m, from, required[i] + optionals))
                continue;
            next |= after;
            exported_range *range = &m->ranges.items[required[i] + optionals];
            bool *disputed = &is_disputed[required[i] + optionals];
            *disputed |= !from.dim || (range->dim && strcmp(range->dim, from.dim) != 0);
            range->dim = *disputed ? NULL : from.dim;
        }
        reachable = next;
    }
}

/* The range as "MIN:MAX" or "MIN:MAX:STEP", or NULL if it is unbounded or has no such form. */
static const char *range_text(const exported_range *range)
{
    /* A root starts at 0 by default, which does not mean that the user wants empty inputs. */
    bool starts_empty =
        range->min == range->offset && range->factor <= INT64_MAX - int_max(range->min, 0);
    int64_t min = int_max(starts_empty ? range->min + range->factor : range->min, 1);
    if (range->max < min || (range->max - min) % range->factor != 0)
        return NULL;
    const char *ends = arena_format(scratch(), "%" PRId64 ":%" PRId64, min, range->max);
    return range->factor == 1 ? ends : arena_format(scratch(), "%s:%" PRId64, ends, range->factor);
}

static const char *with_offset(const char *term, int64_t offset)
{
    return offset ? arena_format(scratch(), "%s%+" PRId64, term, offset) : term;
}

/* The size's expression in terms of `from`, another size with the same root. */
static const char *derived_text(const exported_range *range, const exported_range *from)
{
    const char *root = sym_quote_name(from->dim);
    if (from->offset)
        root = arena_format(scratch(), "(%s)", with_offset(root, -from->offset));
    if (from->factor != 1)
        root = arena_format(scratch(), "(%s//%" PRId64 ")", root, from->factor);
    if (range->factor != 1)
        root = arena_format(scratch(), "%" PRId64 "*%s", range->factor, root);
    return with_offset(root, range->offset);
}

string_vec onnx_exported_ranges(const onnx_file *file, const dg_model_info *info)
{
    matching m = {.ranges = parse_ranges(file->graph->exported_ranges)};
    m.sources = sources_of(info, &m.is_dim);
    for (int i = 0; i < m.ranges.count; i++)
        *map_at_string(scratch(), &m.is_size, m.ranges.items[i].size) = &m;
    match_by_order(&m);
    /* One size for each root gets a range, and the others are derived from it. */
    map range_by_root = {0};
    for (int i = 0; i < m.ranges.count; i++) {
        exported_range *range = &m.ranges.items[i];
        range->dim = map_get_string(&m.is_dim, range->size) ? range->size : range->dim;
        if (!range->dim || !range->root || !range_text(range))
            continue;
        void **slot = map_at_string(scratch(), &range_by_root, range->root);
        *slot = !*slot || is_symbol(range) ? range : *slot;
    }
    string_vec declared = {0};
    for (int i = 0; i < m.ranges.count; i++) {
        const exported_range *range = &m.ranges.items[i];
        const exported_range *from =
            range->dim && range->root ? map_get_string(&range_by_root, range->root) : NULL;
        if (from)
            VEC_PUSH(file->arena, &declared,
                     arena_format(file->arena, "%s=%s", range->dim,
                                  from == range ? range_text(range) : derived_text(range, from)));
    }
    return declared;
}
