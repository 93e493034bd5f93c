/* A short run of every fuzz target on seeded changes to its seeds, which needs no libFuzzer. */
#include <dimguard/tensor.h>

#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#define TRIALS 400
#define LONGEST_RUN 8

static size_t below(rng *random, size_t count)
{
    return (size_t)rng_between(random, 0, (int64_t)count - 1);
}

/* Exactly as long as it says, so that a sanitizer sees a read past its end. */
static file_bytes mutated(rng *random, file_bytes seed)
{
    unsigned char *bytes = arena_alloc(scratch(), 1, seed.size + LONGEST_RUN);
    memcpy(bytes, seed.data, seed.size);
    size_t size = seed.size;
    size_t place = below(random, size);
    size_t run = 1 + below(random, size - place < LONGEST_RUN ? size - place : LONGEST_RUN);
    switch (below(random, 6)) {
    case 0:
        bytes[place] = (unsigned char)below(random, 256);
        break;
    case 1:
        bytes[place] += (unsigned char)rng_between(random, -2, 2);
        break;
    case 2:
        memset(bytes + place, 0xff, run);
        break;
    case 3:
        memmove(bytes + place, bytes + below(random, size - run + 1), run);
        break;
    case 4:
        memmove(bytes + place, bytes + place + run, size - place - run);
        size -= run;
        break;
    default:
        memmove(bytes + place + run, bytes + place, size - place);
        size += run;
    }
    return (file_bytes){arena_copy(scratch(), bytes, size), size};
}

static void fuzz(const fuzz_target *target)
{
    const char *folder = temporary_folder();
    seed_vec seeds = {0};
    target->add_seeds(&seeds);
    for (int i = 0; i < seeds.count; i++)
        assert_ok(fuzz_run(target, seeds.items[i], folder));
    rng random = {1};
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        dg_status status =
            fuzz_run(target, mutated(&random, seeds.items[trial % seeds.count]), folder);
        if (status == DG_ERROR_INTERNAL)
            fail_msg("%s, trial %d: %s", target->name, trial, dg_last_error()->message);
        refused += status != DG_OK;
    }
    assert_in_range(refused, 1, TRIALS - 1);
}

TEST(changed_inputs_give_a_result_or_an_error)
{
    assert_ok(dg_scope_begin());
    for (const fuzz_target *target = fuzz_targets; target->name; target++)
        fuzz(target);
    assert_ok(dg_scope_end());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changed_inputs_give_a_result_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
