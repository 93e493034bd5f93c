/* Finds a target by name, and describes the GPUs. */
#include "codegen/target/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/abi.h"
#include "runtime/device.h"

/* The driver compiles PTX for its own chip and any later one, so the first serves every GPU. */
static const char *const gpus[] = {"cuda:sm_80", "cuda:sm_86", "cuda:sm_89", "cuda:sm_90"};

/* The counts of the A100, A10, L4 and H100. */
static int usual_multiprocessors(int architecture)
{
    return architecture == 80 ? 108 : architecture == 86 ? 72 : architecture == 89 ? 58 : 132;
}

static void read_forced_tile(int sides[2])
{
    static const int tiles[][2] = {{16, 64}, {64, 64}, {128, 128}, {128, 256}};
    const char *setting = getenv("DIMGUARD_GPU_TILE");
    if (!setting || !*setting)
        return;
    for (int i = 0; i < COUNT_OF(tiles); i++)
        if (strcmp(setting, arena_format(scratch(), "%dx%d", tiles[i][0], tiles[i][1])) == 0)
            memcpy(sides, tiles[i], sizeof tiles[i]);
    if (!sides[0])
        raise_error(DG_ERROR_ARGUMENT,
                    "DIMGUARD_GPU_TILE is \"%s\", and must be 16x64, 64x64, 128x128 or 128x256",
                    setting);
}

static void expect_known(const char *name)
{
    string_vec names = {0};
    cpu_target_list(&names);
    for (int i = 0; i < COUNT_OF(gpus); i++)
        VEC_PUSH(scratch(), &names, gpus[i]);
    text listed = {.owner = scratch()};
    for (int i = 0; i < names.count; i++) {
        if (strcmp(name, names.items[i]) == 0)
            return;
        text_separate(&listed, ", ");
        text_add(&listed, names.items[i]);
    }
    raise_error(DG_ERROR_ARGUMENT, "there is no target \"%s\"; the targets are %s", name,
                text_string(&listed));
}

codegen_target target_find(arena *owner, const char *name, const char *device, bool allows_tf32)
{
    if (name)
        expect_known(name);
    bool names_gpu = name && strncmp(name, "cuda", strlen("cuda")) == 0;
    bool names_cpu = name && !names_gpu && strcmp(name, "host") != 0;
    int64_t number = !device && names_gpu ? RT_FIRST_GPU : rt_device_parse(device);
    if (number == RT_CPU ? names_gpu : names_cpu)
        raise_error(DG_ERROR_ARGUMENT, "code for the target \"%s\" cannot run on the device %s",
                    name, device);
    if (number == RT_CPU)
        return cpu_target_find(owner, name);
    const char *chip = arena_strdup(owner, (names_gpu ? name : gpus[0]) + strlen("cuda:"));
    codegen_target gpu = {.machine = {"nvptx64-nvidia-cuda", chip, "+ptx78"},
                          .device = number,
                          .gpu_architecture = (int)strtol(chip + strlen("sm_"), NULL, 10),
                          .threads = RT_GPU_THREADS,
                          .vector_bytes = 16,
                          .key_block = 128,
                          .group_bytes = 256 << 20,
                          .allows_tf32 = allows_tf32,
                          .multiplies_halves = true,
                          .converts_float16 = true,
                          .packs_blocks = true,
                          .prefers_online_softmax = true,
                          .splits_long_rows = true,
                          .appends = true};
    gpu.multiprocessors = usual_multiprocessors(gpu.gpu_architecture);
    read_forced_tile(gpu.forced_tile);
    return gpu;
}

loop_function *target_new_function(arena *owner, const codegen_target *target)
{
    loop_function *fn = loop_function_new(owner, LOOP_VOID);
    fn->converts_float16 = target->converts_float16;
    fn->has_byte_dots = target->has_byte_dots;
    fn->has_signed_byte_dots = target->has_signed_byte_dots;
    fn->has_mask_registers = target->has_mask_registers;
    return fn;
}
