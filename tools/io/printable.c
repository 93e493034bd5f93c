#include "tools/io/printable.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tools/io/unicode.h"

static bool is_printable(int32_t point)
{
    bool is_control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool is_separator_or_bidi =
        (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !is_control && !is_separator_or_bidi;
}

const char *printable_escaping(const char *string, const char *backslashed)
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
    return printable_escaping(string, "");
}
