/* Public option structs start with their size, so that they can grow. */
#ifndef DIMGUARD_BASE_OPTIONS_H
#define DIMGUARD_BASE_OPTIONS_H

#include <string.h>

#include "base/error.h"

/* A larger `size` is taken to be uninitialised. */
#define OPTIONS_MAX_BYTES 4096

/* How many of the first `size` bytes a caller's struct has. */
static inline size_t options_size(const void *given, size_t size, const char *type)
{
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t) || given_size > OPTIONS_MAX_BYTES)
        raise_error(DG_ERROR_ARGUMENT, "set the field `size` to sizeof(%s)", type);
    return given_size < size ? given_size : size;
}

/* Fills `into` from a caller's struct, which may be NULL, older and shorter, or newer and longer.
 * Raises if it sets an option that this version lacks, rather than ignore that silently. */
static inline void options_read(void *into, size_t size, const void *given, const char *type)
{
    memset(into, 0, size);
    if (!given)
        return;
    memcpy(into, given, options_size(given, size, type));
    for (size_t i = size; i < *(const size_t *)given; i++)
        if (((const char *)given)[i])
            raise_error(DG_ERROR_UNSUPPORTED,
                        "%s sets an option that dimguard " DG_VERSION " does not have", type);
}

#endif
