#include "codegen/nvptx/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/device.h"

/* The driver compiles PTX for its own chip and any later one, so the first serves every GPU. */
static const char *const targets[] = {"cuda:sm_80", "cuda:sm_86", "cuda:sm_89", "cuda:sm_90"};

void gpu_target_list(string_vec *names)
{
    for (int i = 0; i < COUNT_OF(targets); i++)
        VEC_PUSH(scratch(), names, targets[i]);
}

gpu_target gpu_target_find(arena *owner, const char *target, const char *device, bool allows_tf32)
{
    bool names_gpu = target && strncmp(target, "cuda", strlen("cuda")) == 0;
    bool names_cpu = target && !names_gpu && strcmp(target, "host") != 0;
    int64_t number = !device && names_gpu ? RT_FIRST_GPU : rt_device_parse(device);
    if (number == RT_CPU ? names_gpu : names_cpu)
        raise_error(DG_ERROR_ARGUMENT, "code for the target \"%s\" cannot run on the device %s",
                    target, device);
    if (number == RT_CPU)
        return (gpu_target){0};
    const char *chip = arena_strdup(owner, (names_gpu ? target : targets[0]) + strlen("cuda:"));
    return (gpu_target){number,
                        (int)strtol(chip + strlen("sm_"), NULL, 10),
                        {"nvptx64-nvidia-cuda", chip, "+ptx78"},
                        allows_tf32};
}
