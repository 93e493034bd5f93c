#include <dimguard/core.h>

const char *dg_version(void)
{
    return DG_VERSION;
}
