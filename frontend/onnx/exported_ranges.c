#include "frontend/onnx/exported_ranges.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789"
#define RANGE_START ": VR["

typedef struct exported_range {
    const char *symbol;
    int64_t min;
    int64_t max; /* 0 if there is none. */
} exported_range;

typedef VEC(exported_range) range_vec;

/* Leaves out the ranges of expressions, such as `2*s0`, and of sizes that data decides. */
static range_vec ranges_of_symbols(const char *text)
{
    range_vec found = {0};
    for (const char *entry = text; entry; entry = strstr(entry, "],")) {
        entry += strspn(entry, "{], ");
        size_t length = strspn(entry, NAME_CHARACTERS);
        if (*entry != 's' || strncmp(entry + length, RANGE_START, strlen(RANGE_START)) != 0)
            continue;
        char *rest = NULL;
        exported_range made = {.symbol = arena_strndup(scratch(), entry, length)};
        made.min = strtoll(entry + length + strlen(RANGE_START), &rest, 10);
        made.max = strtoll(rest + strspn(rest, ", "), NULL, 10);
        VEC_PUSH(scratch(), &found, made);
    }
    return found;
}

/* In the order in which they first appear, as the exporter lists its symbols. */
static string_vec dims_of_inputs(const dg_model_info *info, map *seen)
{
    string_vec dims = {0};
    for (int i = 0; i < info->input_count; i++) {
        for (int axis = 0; axis < info->inputs[i]->rank; axis++) {
            const char *dim = info->inputs[i]->dims[axis];
            void **slot = dim ? map_at_string(scratch(), seen, dim) : NULL;
            if (slot && !*slot)
                VEC_PUSH(scratch(), &dims, dim);
            if (slot)
                *slot = seen;
        }
    }
    return dims;
}

string_vec onnx_exported_ranges(const onnx_file *file, const dg_model_info *info)
{
    range_vec ranges = ranges_of_symbols(file->graph->exported_ranges);
    map is_dim = {0};
    string_vec dims = dims_of_inputs(info, &is_dim);
    /* The exporter renames symbols to the user's names, but not in this text. Then only the order
     * says which is which. */
    bool is_in_order = ranges.count == dims.count;
    for (int i = 0; is_in_order && i < ranges.count; i++)
        is_in_order =
            !strpbrk(dims.items[i], "+-*/") && (!map_get_string(&is_dim, ranges.items[i].symbol) ||
                                                strcmp(ranges.items[i].symbol, dims.items[i]) == 0);
    string_vec declared = {0};
    for (int i = 0; i < ranges.count; i++) {
        const exported_range *each = &ranges.items[i];
        const char *dim = map_get_string(&is_dim, each->symbol) ? each->symbol
                          : is_in_order                         ? dims.items[i]
                                                                : NULL;
        /* A range starts at 0 unless the user said otherwise, which is no wish for empty inputs. */
        int64_t min = int_max(each->min, 1);
        if (dim && each->max >= min)
            VEC_PUSH(file->arena, &declared,
                     arena_format(file->arena, "%s=%" PRId64 ":%" PRId64, dim, min, each->max));
    }
    return declared;
}
