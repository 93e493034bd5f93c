#include "tests/support/testing.h"

#include <stdlib.h>

static const char *latest_message(void)
{
    return dg_last_error() ? dg_last_error()->message : "none";
}

static bool runs_without_error(void (*body)(void))
{
    CATCH(frame)
        return false;
    body();
    return true;
}

void testing_run(void (*body)(void))
{
    setenv("DIMGUARD_VALIDATE", "1", 1);
    if (!runs_without_error(body))
        fail_msg("raised %s: %s", dg_status_name(error_status()), latest_message());
}

void testing_expect_status(dg_status got, dg_status wanted, const char *file, int line)
{
    if (got == wanted)
        return;
    print_error("got %s, not %s; latest error: %s\n", dg_status_name(got), dg_status_name(wanted),
                latest_message());
    _fail(file, line);
}

void testing_expect_contains(const char *whole, const char *part, const char *file, int line)
{
    if (whole && strstr(whole, part))
        return;
    print_error("\"%s\" is not in \"%s\"\n", part, whole ? whole : "(null)");
    _fail(file, line);
}

/* SplitMix64. */
static uint64_t rng_next(rng *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

int64_t rng_between(rng *random, int64_t min, int64_t max)
{
    return min + (int64_t)(rng_next(random) % (uint64_t)(max - min + 1));
}

double rng_uniform(rng *random, double min, double max)
{
    return min + (max - min) * (double)(rng_next(random) >> 11) * 0x1p-53;
}
