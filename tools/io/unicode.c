#include "tools/io/unicode.h"

#include <iconv.h>
#include <string.h>

#include "base/error.h"

#define LAST_CODE_POINT 0x10ffff
#define MAX_UTF8_BYTES 4

/* Converts until the input ends or is invalid, or the output is full. Returns the bytes read, and
 * sets `*out_size` to those written. */
static size_t convert(const char *from, const void *in, size_t in_size, const char *to, void *out,
                      size_t *out_size)
{
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1)
        raise_error(DG_ERROR_UNSUPPORTED, "this system's iconv cannot decode %s", from);
    size_t in_left = in_size;
    size_t out_left = *out_size;
    (void)iconv(converter, &(char *){(char *)in}, &in_left, &(char *){out}, &out_left);
    iconv_close(converter);
    *out_size -= out_left;
    return in_size - in_left;
}

int32_t utf8_take(const char **next)
{
    if ((unsigned char)**next < 0x80)
        return *(*next)++;
    wchar_t point = 0;
    size_t length = convert("UTF-8", *next, strnlen(*next, MAX_UTF8_BYTES), "WCHAR_T", &point,
                            &(size_t){sizeof point});
    bool is_valid = length > 0 && point <= LAST_CODE_POINT;
    *next += is_valid ? length : 1;
    return is_valid ? (int32_t)point : UTF8_INVALID;
}

static bool starts_with(file_bytes bytes, const char *prefix, size_t length)
{
    return bytes.size >= length && memcmp(bytes.data, prefix, length) == 0;
}

/* The encoding that a UTF-16 or UTF-32 byte order mark declares, or NULL. */
static const char *declared_encoding(file_bytes bytes)
{
    if (starts_with(bytes, "\xff\xfe\0\0", 4) || starts_with(bytes, "\0\0\xfe\xff", 4))
        return "UTF-32";
    return starts_with(bytes, "\xff\xfe", 2) || starts_with(bytes, "\xfe\xff", 2) ? "UTF-16" : NULL;
}

char *unicode_decode(arena *owner, file_bytes bytes, const char *path)
{
    const char *encoding = declared_encoding(bytes);
    size_t size = encoding ? 2 * bytes.size : bytes.size;
    char *contents = arena_alloc(owner, size + 1, 1);
    if (!encoding)
        memcpy(contents, bytes.data, size);
    else if (convert(encoding, bytes.data, bytes.size, "UTF-8", contents, &size) < bytes.size)
        raise_error(DG_ERROR_DAMAGED,
                    "%s has the byte order mark of %s, but is cut short or is not valid %s; save "
                    "it again as UTF-8",
                    path, encoding, encoding);
    if (strlen(contents) < size)
        raise_error(DG_ERROR_DAMAGED,
                    "%s has zero bytes, so it is not text, or is UTF-16 or UTF-32 without a byte "
                    "order mark; save it as CSV in UTF-8",
                    path);
    return contents;
}
