#include "tools/replay/timing.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "jit/call/call.h"
#include "tools/checked_api.h"

#define DISPATCH_REPEATS 2000
#define DISPATCH_ROUNDS 3

dg_timed_call timed_call_since(arena *owner, double start, dg_status status)
{
    double seconds = clock_seconds() - start;
    expect_ok(status);
    const dg_call_info *call = dg_last_call();
    return (dg_timed_call){call->variant, call->compiled, arena_strdup(owner, call->reason),
                           fmin(call->compile_seconds, seconds), seconds};
}

dg_timed_call time_call(arena *owner, dg_function *function, dg_tensor *const *inputs,
                        dg_tensor **outputs)
{
    double start = clock_seconds();
    return timed_call_since(owner, start, dg_call(function, inputs, outputs));
}

double time_dispatch(dg_function *function, dg_tensor *const *inputs)
{
    double best = INFINITY;
    for (int round = 0; round < DISPATCH_ROUNDS; round++) {
        int variant = 0;
        double start = clock_seconds();
        expect_ok(function_select(function, inputs, DISPATCH_REPEATS, &variant));
        best = fmin(best, clock_seconds() - start);
    }
    return best / DISPATCH_REPEATS;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double percentile(double *values, int count, int percent)
{
    if (count == 0)
        return 0;
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[((int64_t)count * percent + 99) / 100 - 1];
}

double median(double *values, int count)
{
    double lower = percentile(values, count, 50);
    return count ? (lower + values[count / 2]) / 2 : 0;
}

void peak_memory_reset(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    FILE *control = fopen("/proc/self/clear_refs", "we");
    if (!control)
        return;
    (void)fputs("5", control); /* proc(5): resets the peak resident set size, and nothing else. */
    (void)fclose(control);
}

int64_t peak_memory(void)
{
    static const char field[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        return 0;
    int64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoll(line + strlen(field), NULL, 10);
    (void)fclose(status);
    return kibibytes * 1024;
}
