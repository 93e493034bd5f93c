/* Users' text made safe for a page or a shell. All in scratch(). */
#ifndef DIMGUARD_TOOLS_FORMATS_ESCAPE_H
#define DIMGUARD_TOOLS_FORMATS_ESCAPE_H

#include "tools/io/printable.h"

/* Printable, and safe in an element or a quoted attribute. */
const char *html_escape(const char *string);

/* A command line's words, quoted so that a shell gives them back. */
const char *format_words(const char *const *words, int count);

#endif
