#include "report/common.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "frontend/tensor/tensor.h"
#include "io/unicode.h"

static void end_scope(void *unused)
{
    (void)unused;
    const dg_error *before = dg_last_error() ? error_clone(dg_last_error()) : NULL;
    if (dg_scope_end() != DG_OK && before)
        error_set(before);
    error_free(before);
}

void scope_begin_for_frame(void)
{
    expect_ok(dg_scope_begin());
    arena_defer(scratch(), end_scope, NULL);
}

const dg_variant_info *function_variant(dg_function *function, int id)
{
    const dg_variant_info *info = dg_function_variant(function, id);
    if (!info)
        raise_again();
    return info;
}

dg_stats function_stats(dg_function *function)
{
    dg_stats stats = {.size = sizeof stats};
    expect_ok(dg_function_stats(function, &stats));
    return stats;
}

const char *const *copy_strings(arena *owner, const char *const *strings, int count)
{
    const char **copies = ARENA_ARRAY(owner, const char *, count);
    for (int i = 0; i < count; i++)
        copies[i] = arena_strdup(owner, strings[i]);
    return copies;
}

dg_status deliver(const char *document, const char **out)
{
    EXPECT_GIVEN(out);
    *out = arena_strdup(scope_arena(), document);
    return DG_OK;
}

dg_report_options report_options_read(const dg_report_options *given)
{
    dg_report_options options;
    options_read(&options, sizeof options, given, "dg_report_options");
    return options;
}

bool is_json_format(dg_format chosen)
{
    if (chosen != DG_FORMAT_TEXT && chosen != DG_FORMAT_JSON)
        raise_error(DG_ERROR_ARGUMENT, "this report comes only as text or JSON");
    return chosen == DG_FORMAT_JSON;
}

const char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *formatted = arena_vformat(scratch(), pattern, arguments);
    va_end(arguments);
    return formatted;
}

const char *join(const char *const *words, int count, const char *separator)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < count; i++)
        text_format(&out, "%s%s", i ? separator : "", words[i]);
    return text_string(&out);
}

static const char *three_digits(double value, const char *unit)
{
    return format("%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

const char *format_seconds(double seconds)
{
    static const char *const units[] = {"s", "ms", "µs", "ns"};
    int unit = 0;
    for (; seconds < 0.9995 && unit + 1 < COUNT_OF(units); unit++)
        seconds *= 1000;
    return seconds > 0 ? three_digits(seconds, units[unit]) : "0 s";
}

const char *format_bytes(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return bytes < 0 ? "unbounded" : format("%" PRId64 " B", bytes);
    double value = (double)bytes / 1024;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

const char *format_sizes(const dg_dim_sizes *sizes)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < sizes->count; i++)
        text_format(&out, "%s%s=%" PRId64, i ? ", " : "", sizes->dims[i], sizes->sizes[i]);
    return text_string(&out);
}

const char *format_tensor(const dg_tensor_info *tensor)
{
    const char *dtype = tensor->has_dtype ? dg_dtype_name(tensor->dtype) : "any dtype";
    if (tensor->rank < 0)
        return format("%s, any shape", dtype);
    const char **axes = ARENA_ARRAY(scratch(), const char *, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        axes[axis] = tensor->sizes[axis] >= 0 ? format("%" PRId64, tensor->sizes[axis])
                     : tensor->dims[axis]     ? tensor->dims[axis]
                                              : "?";
    return format("%s[%s]", dtype, join(axes, tensor->rank, ", "));
}

static bool is_printable(int32_t point)
{
    bool is_control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool steers = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !is_control && !steers;
}

/* Bytes of `backslashed` get a backslash too. */
static const char *escape(const char *string, const char *backslashed)
{
    text out = {.owner = scratch()};
    while (*string) {
        const char *start = string;
        if (strchr(backslashed, *string))
            text_add(&out, "\\");
        if (is_printable(utf8_take(&string)))
            text_add_bytes(&out, start, (size_t)(string - start));
        else
            for (; start < string; start++)
                text_format(&out, "\\x%02x", (unsigned char)*start);
    }
    return text_string(&out);
}

const char *printable(const char *string)
{
    return escape(string, "");
}

static const char *shell_word(const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+=:,./@%";
    if (*word && !word[strspn(word, plain)])
        return word;
    if (strcmp(printable(word), word) != 0)
        return format("$'%s'", escape(word, "\\'"));
    text out = {.owner = scratch()};
    for (; *word; word++)
        text_format(&out, *word == '\'' ? "'\\%c'" : "%c", *word);
    return format("'%s'", text_string(&out));
}

const char *format_words(const char *const *words, int count)
{
    const char **quoted = ARENA_ARRAY(scratch(), const char *, count);
    for (int i = 0; i < count; i++)
        quoted[i] = shell_word(words[i]);
    return join(quoted, count, " ");
}
