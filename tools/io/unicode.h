/* Decoding text, with the C library's iconv. */
#ifndef DIMGUARD_TOOLS_IO_UNICODE_H
#define DIMGUARD_TOOLS_IO_UNICODE_H

#include <stdint.h>

#include "base/file.h"

#define UTF8_INVALID (-1)

/* Decodes the code point at `*next`, and advances `*next` past it. For an invalid sequence it
 * advances by one byte and returns UTF8_INVALID. */
int32_t utf8_take(const char **next);

/* A file's contents as a string. If a byte order mark declares UTF-16 or UTF-32, they are converted
 * to UTF-8. Any other bytes are kept unchecked, so a column that is never read may be in any
 * encoding. Raises DG_ERROR_DAMAGED, naming `path`, if the conversion fails or there is a NUL. */
char *unicode_decode(arena *owner, file_bytes bytes, const char *path);

#endif
