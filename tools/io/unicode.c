#include "tools/io/unicode.h"

#include <stdbool.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define LAST_CODE_POINT 0x10ffff

static bool is_surrogate(int64_t point)
{
    return point >= 0xd800 && point <= 0xdfff;
}

int32_t utf8_take(const char **next)
{
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*next)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return UTF8_INVALID;
    int more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    int32_t point = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return UTF8_INVALID;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    if (point < smallest[more] || point > LAST_CODE_POINT || is_surrogate(point))
        return UTF8_INVALID;
    *next += more;
    return point;
}

static void utf8_add(text *out, int32_t point)
{
    static const int lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    unsigned char bytes[4] = {(unsigned char)(lead[more] | point >> (6 * more))};
    for (int i = 1; i <= more; i++)
        bytes[i] = (unsigned char)(0x80 | (point >> (6 * (more - i)) & 0x3f));
    text_add_bytes(out, bytes, (size_t)more + 1);
}

typedef struct decoder {
    const char *next;
    const char *end;
    int width; /* Bytes a code unit. */
    bool big_endian;
} decoder;

/* By the byte order mark, or else by the zeros around a first character in ASCII. */
static decoder choose_decoder(arena *owner, file_bytes bytes)
{
    char *copy = arena_alloc(owner, bytes.size + 4, 1);
    memcpy(copy, bytes.data, bytes.size);
    decoder chosen = {copy, copy + bytes.size, 1, false};
    bool little = memcmp(copy, "\xff\xfe", 2) == 0 || (copy[0] && !copy[1] && bytes.size > 1);
    chosen.big_endian = memcmp(copy, "\xfe\xff", 2) == 0 || (!copy[0] && bytes.size > 1);
    if (little || chosen.big_endian)
        chosen.width = bytes.size >= 4 && memcmp(copy + (little ? 2 : 0), "\0\0", 2) == 0 ? 4 : 2;
    return chosen;
}

static int64_t take_unit(decoder *from)
{
    int64_t unit = 0;
    for (int i = 0; i < from->width; i++)
        unit = unit << 8 | (unsigned char)from->next[from->big_endian ? i : from->width - 1 - i];
    from->next += from->width;
    return from->next <= from->end ? unit : UTF8_INVALID;
}

static int32_t take_point(decoder *from)
{
    if (from->width == 1) {
        int32_t point = utf8_take(&from->next);
        return point == UTF8_INVALID ? (unsigned char)from->next[-1] : point;
    }
    int64_t point = take_unit(from);
    if (from->width == 2 && point >= 0xd800 && point < 0xdc00) {
        int64_t low = take_unit(from) - 0xdc00;
        point = low >= 0 && low < 0x400 ? 0x10000 + ((point - 0xd800) << 10) + low : UTF8_INVALID;
    }
    return point > LAST_CODE_POINT || is_surrogate(point) ? UTF8_INVALID : (int32_t)point;
}

static bool is_invisible(int32_t point)
{
    const int32_t end_of_file = 0x1a;
    return point == 0xfeff || (point >= 0x200b && point <= 0x200f) || point == end_of_file;
}

char *unicode_decode(arena *owner, file_bytes bytes, const char *origin)
{
    decoder from = choose_decoder(owner, bytes);
    text out = {.owner = owner};
    int line = 1;
    for (int32_t previous = 0, point = 0; from.next < from.end; previous = point) {
        point = take_point(&from);
        if (point == 0 || point == UTF8_INVALID)
            raise_error(DG_ERROR_DAMAGED, "%s, row %d: this is not text; save it as CSV", origin,
                        line);
        if (is_invisible(point) || (point == '\n' && previous == '\r'))
            continue;
        bool ends_line = point == '\r' || point == '\n';
        line += ends_line;
        utf8_add(&out, ends_line ? '\n' : point == 0xa0 || point == 0x202f ? ' ' : point);
    }
    return out.chars ? out.chars : arena_strdup(owner, "");
}
