/* libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_FOLDER receives its files and,
 * under "corpus", its seeds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/targets.h"

int fuzz_start(const int *argc, char ***argv) __asm__("LLVMFuzzerInitialize");
int fuzz_one(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");

static const fuzz_target *target;
static const char *folder;

_Noreturn static void stop(void)
{
    (void)fprintf(stderr, "error: %s\n", dg_last_error()->message);
    abort();
}

int fuzz_start(const int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    CATCH(frame)
        stop();
    const char *name = getenv("FUZZ_TARGET");
    folder = getenv("FUZZ_FOLDER");
    for (target = fuzz_targets; name && target->name && strcmp(target->name, name) != 0;)
        target++;
    if (!name || !folder || !target->name)
        raise_error(DG_ERROR_ARGUMENT, "set FUZZ_TARGET and FUZZ_FOLDER, as ./dev fuzz does");
    seed_vec seeds = {0};
    target->add_seeds(&seeds);
    file_make_folders(arena_format(scratch(), "%s/corpus", folder));
    for (int i = 0; i < seeds.count; i++)
        file_write(arena_format(scratch(), "%s/corpus/seed%d", folder, i), &seeds.items[i], 1);
    return 0;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    CATCH(frame)
        stop();
    if (fuzz_run(target, (file_bytes){data, size}, folder) == DG_ERROR_INTERNAL)
        stop();
    return 0;
}
