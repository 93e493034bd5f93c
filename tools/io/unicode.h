/* Text as editors and spreadsheets encode it. */
#ifndef DIMGUARD_TOOLS_IO_UNICODE_H
#define DIMGUARD_TOOLS_IO_UNICODE_H

#include <stdint.h>

#include "base/file.h"

#define UTF8_INVALID (-1)

/* The code point at `*next`, which then moves past it. A byte that starts none is passed alone, and
 * gives UTF8_INVALID. */
int32_t utf8_take(const char **next);

/* UTF-8 with "\n" for line ends, from UTF-8, UTF-16, UTF-32 or Latin-1. Byte order marks go, and so
 * do other invisible characters; no-break spaces become plain ones. Raises unless it is text. */
char *unicode_decode(arena *owner, file_bytes bytes, const char *origin);

#endif
