#include "base/limits.h"

#include <inttypes.h>

#include "base/error.h"

void limit_bytes(const char *what, int64_t bytes)
{
    if (bytes > LIMIT_BYTES)
        raise_error(DG_ERROR_LIMIT, "%s of %" PRId64 " bytes is above the limit of %d GiB", what,
                    bytes, LIMIT_GIB);
}
