/* A string builder in an arena. Start one as `text out = {.owner = arena}`. */
#ifndef DIMGUARD_BASE_TEXT_H
#define DIMGUARD_BASE_TEXT_H

#include "base/arena.h"

typedef struct text {
    arena *owner;
    char *chars;
    size_t length;
    size_t capacity;
} text;

void text_add(text *out, const char *string);
void text_add_bytes(text *out, const void *bytes, size_t length);
__attribute__((format(printf, 2, 3))) void text_format(text *out, const char *format, ...);

/* Adds the separator unless the text is empty. */
void text_separate(text *out, const char *separator);

/* Never NULL. */
const char *text_string(const text *out);

#endif
