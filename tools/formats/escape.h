/* Escapes users' text for HTML or a shell. Results are in scratch(). */
#ifndef DIMGUARD_TOOLS_FORMATS_ESCAPE_H
#define DIMGUARD_TOOLS_FORMATS_ESCAPE_H

#include "tools/io/printable.h"

/* Printable, and safe in an element or a quoted attribute. */
const char *html_escape(const char *string);

/* Joins a command line's words, with shell quoting. */
const char *format_command_line(const char *const *words, int count);

#endif
