#include "jit/compile/hot_sizes.h"

#include <sched.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "jit/compile/compile.h"
#include "jit/function/process_gate.h"
#include "runtime/parallel.h"

#define COUNTERS 1024
#define MAX_DIMS 256

/* Counts the calls with one set of sizes. Sets that hash to the same counter compete by majority
 * vote, so the most frequent ends up owning it. Threads update it without a lock: a lost count only
 * delays a compile. */
typedef struct counter {
    _Atomic uint64_t sizes_hash;
    atomic_int calls;
} counter;

struct hot_sizes {
    dg_function *function;
    counter counters[COUNTERS];
    atomic_bool is_full; /* The function has no room for more specialised variants. */

    /* The thread that sets this flag owns the fields below. It hands the job to the background
     * thread, which clears the flag when done. */
    atomic_bool is_busy;
    hot_call job;
    int64_t job_sizes[MAX_DIMS];
    atomic_bool has_thread;
    pthread_t thread;
};

static void specialize(hot_sizes *hot)
{
    CATCH(frame) {
        log_line(LOG_RECOMPILES, "hot sizes were not specialised: %s", dg_last_error()->message);
        return;
    }
    dg_function *function = hot->function;
    compiling_begin_in_background();
    function_lock(function);
    /* The other half of max_variants is reserved for the variants that calls need. */
    hot->is_full = function->variants.count >= function->options.max_variants / 2;
    if (!hot->is_full)
        compile_specialized(function, &hot->job);
}

static void *background_main(void *context)
{
    hot_sizes *hot = context;
    parallel_run_serially_on_this_thread();
    specialize(hot);
    /* The thread's handle may not be stored yet, and the next submitter needs it to join. */
    while (!hot->has_thread)
        sched_yield();
    hot->is_busy = false;
    return NULL;
}

void hot_sizes_join(hot_sizes *hot)
{
    if (!hot || !hot->has_thread)
        return;
    pthread_join(hot->thread, NULL);
    hot->has_thread = false;
}

static void forget_thread(void *context)
{
    hot_sizes *hot = context;
    hot->has_thread = false;
    hot->is_busy = false;
}

hot_sizes *hot_sizes_new(dg_function *function)
{
    hot_sizes *hot = ARENA_NEW(function->arena, hot_sizes);
    hot->function = function;
    fork_watch(function->arena, forget_thread, hot);
    return hot;
}

/* Starts the background thread on the job. Returns false if it is busy or cannot be started. */
static bool submit(hot_sizes *hot, const hot_call *wanted)
{
    if (atomic_exchange(&hot->is_busy, true))
        return false;
    hot_sizes_join(hot);
    hot->job = *wanted;
    hot->job.sizes = memcpy(hot->job_sizes, wanted->sizes, sizeof(int64_t) * wanted->dim_count);
    compiling_prepare_background();
    bool has_started = thread_start(&hot->thread, background_main, hot);
    if (has_started)
        hot->has_thread = true;
    else
        hot->is_busy = false;
    return has_started;
}

#define LOAD(slot) atomic_load_explicit(&(slot), memory_order_relaxed)
#define STORE(slot, value) atomic_store_explicit(&(slot), value, memory_order_relaxed)

void hot_sizes_note(hot_sizes *hot, const rt_route *route, const rt_invocation *invocation)
{
    if (route->parameters.count == 0 || !route->effects->is_simple ||
        route->dims.count > MAX_DIMS || LOAD(hot->is_full))
        return;
    int64_t values[MAX_DIMS];
    hot_call wanted = {route->program, values, route->dims.count};
    for (int id = 0; id < route->dims.count; id++) {
        dim_source source = route->dims.items[id].source;
        values[id] = dim_source_read(source, invocation->tensors[route->slots[source.spec]]);
    }
    uint64_t sizes_hash = hash_bytes(values, sizeof *values * wanted.dim_count) + route->variant;
    counter *slot = &hot->counters[sizes_hash % COUNTERS];
    int calls = LOAD(slot->calls);
    int64_t threshold = hot->function->options.specialize_after;
    if (LOAD(slot->sizes_hash) != sizes_hash && calls > 0) {
        STORE(slot->calls, calls - 1);
        return;
    }
    STORE(slot->sizes_hash, sizes_hash);
    if (calls + 1 < threshold || (calls < threshold && submit(hot, &wanted)))
        STORE(slot->calls, calls + 1);
}

void hot_sizes_forget(hot_sizes *hot)
{
    if (!hot)
        return;
    hot->job.program = NULL; /* A new program may reuse its address. */
    hot->is_full = false;
    for (int i = 0; i < COUNTERS; i++)
        STORE(hot->counters[i].calls, 0);
}
