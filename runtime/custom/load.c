/* Loading a shared library of custom ops. */
#include <dlfcn.h>
#include <string.h>

#include <dimguard/custom.h>

#include "base/error.h"

#define ENTRY_NAME "dg_register_ops"

dg_status dg_op_load_library(const char *path)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(path);
    /* The "./" keeps dlopen from searching the library path for a bare file name. */
    void *library =
        dlopen(strchr(path, '/') ? path : arena_format(scratch(), "./%s", path), RTLD_NOW);
    if (!library)
        raise_at(path, DG_ERROR_UNREADABLE, "the library of ops cannot be loaded: %s", dlerror());
    void *address = dlsym(library, ENTRY_NAME);
    if (!address) {
        (void)dlclose(library);
        raise_at(path, DG_ERROR_UNSUPPORTED,
                 "the library has no ops to load; define them in a function `DG_API "
                 "dg_status " ENTRY_NAME "(void)`");
    }
    dg_status (*entry)(void) = NULL;
    memcpy((void *)&entry, (const void *)&address, sizeof entry);
    dg_status status = entry();
    const dg_error *cause = dg_last_error();
    if (status != DG_OK)
        raise_at(path, status, ENTRY_NAME " failed: %s",
                 cause && cause->kind == status ? cause->message : dg_status_name(status));
    return DG_OK;
}
