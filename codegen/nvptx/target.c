#include "codegen/nvptx/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/device.h"

/* The driver compiles PTX for its own chip and any later one, so the first serves every GPU. */
static const char *const chips[] = {"sm_80", "sm_86", "sm_89", "sm_90"};

static const char *find_chip(const char *target)
{
    for (int i = 0; i < COUNT_OF(chips); i++)
        if (strcmp(target, arena_format(scratch(), "cuda:%s", chips[i])) == 0)
            return chips[i];
    raise_error(DG_ERROR_ARGUMENT,
                "the target \"%s\" is not cuda:sm_80, cuda:sm_86, cuda:sm_89 or cuda:sm_90",
                target);
}

gpu_target gpu_target_find(const char *target, const char *device, bool allows_tf32)
{
    bool names_gpu = target && strncmp(target, "cuda", strlen("cuda")) == 0;
    bool names_cpu = target && !names_gpu && strcmp(target, "host") != 0;
    int64_t number = !device && names_gpu ? RT_FIRST_GPU : rt_device_parse(device);
    if (number == RT_CPU ? names_gpu : names_cpu)
        raise_error(DG_ERROR_ARGUMENT, "code for the target \"%s\" cannot run on the device %s",
                    target, device);
    if (number == RT_CPU)
        return (gpu_target){0};
    const char *chip = names_gpu ? find_chip(target) : chips[0];
    return (gpu_target){number,
                        (int)strtol(chip + strlen("sm_"), NULL, 10),
                        {"nvptx64-nvidia-cuda", chip, "+ptx78"},
                        allows_tf32};
}
