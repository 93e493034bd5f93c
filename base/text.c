#include "base/text.h"

#include <stdio.h>
#include <string.h>

static char *extend(text *out, size_t length)
{
    if (out->length + length >= out->capacity) {
        size_t capacity = 2 * (out->length + length) + 32;
        char *chars = arena_alloc(out->owner, 1, capacity);
        if (out->length)
            memcpy(chars, out->chars, out->length);
        out->chars = chars;
        out->capacity = capacity;
    }
    out->length += length;
    out->chars[out->length] = '\0';
    return out->chars + out->length - length;
}

void text_add_bytes(text *out, const void *bytes, size_t length)
{
    if (length)
        memcpy(extend(out, length), bytes, length);
}

void text_add(text *out, const char *string)
{
    text_add_bytes(out, string, strlen(string));
}

void text_format(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length <= 0)
        return;
    char *end = extend(out, (size_t)length);
    va_start(arguments, format);
    (void)vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void text_separate(text *out, const char *separator)
{
    if (out->length)
        text_add(out, separator);
}

const char *text_string(const text *out)
{
    return out->chars ? out->chars : "";
}
