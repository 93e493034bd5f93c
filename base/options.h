/* Public option structs start with their size, so that they can grow. */
#ifndef DIMGUARD_BASE_OPTIONS_H
#define DIMGUARD_BASE_OPTIONS_H

#include <string.h>

#include "base/error.h"

/* A larger `size` is taken to be uninitialised. */
#define OPTIONS_MAX_BYTES 4096

/* The size that a caller's struct states, capped at `size`. Raises if it is implausible. */
static inline size_t options_size(const void *options, size_t size, const char *type)
{
    size_t stated_size = *(const size_t *)options;
    if (stated_size < sizeof(size_t) || stated_size > OPTIONS_MAX_BYTES)
        raise_error(DG_ERROR_ARGUMENT, "set the field `size` to sizeof(%s)", type);
    return stated_size < size ? stated_size : size;
}

/* Fills `into` from a caller's struct, which may be NULL, older and shorter, or newer and longer.
 * Raises if it sets an option that this version lacks, rather than ignore that silently. */
static inline void options_read(void *into, size_t size, const void *options, const char *type)
{
    memset(into, 0, size);
    if (!options)
        return;
    memcpy(into, options, options_size(options, size, type));
    for (size_t i = size; i < *(const size_t *)options; i++)
        if (((const char *)options)[i])
            raise_error(DG_ERROR_UNSUPPORTED,
                        "%s sets an option that dimguard " DG_VERSION " does not have", type);
}

#endif
