/* A size as people and their tools spell it: 5, 5.0, "5,0" or 5.000000e+00. */
#ifndef DIMGUARD_TOOLS_IO_SIZE_TEXT_H
#define DIMGUARD_TOOLS_IO_SIZE_TEXT_H

#include <stdint.h>

/* NULL on success, else what is wrong, as a phrase to follow "which" in a message, such as "does
 * not fit 64 bits". */
const char *size_text_parse(const char *cell, int64_t *size);

#endif
