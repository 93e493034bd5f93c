/* Users' text made safe for a terminal. Results are in the scratch arena. */
#ifndef DIMGUARD_TOOLS_IO_PRINTABLE_H
#define DIMGUARD_TOOLS_IO_PRINTABLE_H

/* Escapes control characters, invalid UTF-8 and bidirectional overrides. */
const char *printable(const char *string);

/* The same, and the bytes of `backslashed` get a backslash. */
const char *printable_escaping(const char *string, const char *backslashed);

#endif
