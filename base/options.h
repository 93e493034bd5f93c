/* Public option structs start with their size, so that they can grow. */
#ifndef DIMGUARD_BASE_OPTIONS_H
#define DIMGUARD_BASE_OPTIONS_H

#include <string.h>

#include "base/error.h"

/* Fills `into` from a caller's struct, which may be NULL, older and shorter, or newer and longer.
 */
static inline void options_read(void *into, size_t size, const void *given, const char *type)
{
    memset(into, 0, size);
    if (!given)
        return;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t))
        raise_error(DG_ERROR_ARGUMENT, "set the field `size` to sizeof(%s)", type);
    memcpy(into, given, given_size < size ? given_size : size);
}

#endif
