#include "tools/formats/readable.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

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
