#include "runtime/results.h"

#include <string.h>

#include "base/error.h"

static void release_deferred(void *results)
{
    rt_results_release(results);
}

rt_results *rt_results_new(arena *owner, const char *producer, const char *where)
{
    rt_results *results = ARENA_NEW(owner, rt_results);
    *results = (rt_results){.owner = owner, .producer = producer, .where = where};
    arena_defer(owner, release_deferred, results);
    return results;
}

void rt_results_add(rt_results *results, const rt_tensor *tensor)
{
    VEC_PUSH(results->owner, &results->tensors, *tensor);
    rt_buffer_retain(tensor->buffer);
}

void rt_results_release(rt_results *results)
{
    for (int i = 0; i < results->tensors.count; i++)
        rt_buffer_release(results->tensors.items[i].buffer);
    results->tensors.count = 0;
}

static _Noreturn void raise_mismatch(const rt_results *results, const char *actual,
                                     const char *promised)
{
    raise_at(results->where, DG_ERROR_FAKE_RULE,
             "%s gave %s, and its fake rule promised %s; correct the rule or the kernel",
             results->producer, actual, promised);
}

static const char *type_text(int64_t dtype, int64_t rank, const int64_t *sizes)
{
    return arena_format(scratch(), "%s%s", dg_dtype_name((dg_dtype)dtype),
                        rt_sizes_text(sizes, (int)rank));
}

static const char *result_text(const rt_results *results, int index)
{
    const rt_tensor *result = &results->tensors.items[index];
    return arena_format(scratch(), "%s as result %d",
                        type_text(result->dtype, result->rank, result->sizes),
                        index - results->mutated_count);
}

void rt_results_expect_count(const rt_results *results, int count)
{
    int actual = results->tensors.count - results->mutated_count;
    if (results->tensors.count != count)
        raise_mismatch(results,
                       arena_format(scratch(), "%d result%s", actual, actual == 1 ? "" : "s"),
                       arena_format(scratch(), "%d", count - results->mutated_count));
}

int64_t rt_results_size(const rt_results *results, int index, int axis)
{
    ENSURE(index >= 0 && index < results->tensors.count && axis >= 0);
    if (axis >= results->tensors.items[index].rank)
        raise_mismatch(results, result_text(results, index),
                       arena_format(scratch(), "a rank of at least %d", axis + 1));
    return results->tensors.items[index].sizes[axis];
}

const rt_tensor *rt_results_expect(const rt_results *results, int index, dg_dtype dtype, int rank,
                                   const int64_t *sizes)
{
    ENSURE(index >= 0 && index < results->tensors.count);
    const rt_tensor *result = &results->tensors.items[index];
    if (result->dtype != dtype || result->rank != rank ||
        memcmp(result->sizes, sizes, (size_t)rank * sizeof *sizes) != 0)
        raise_mismatch(results, result_text(results, index), type_text(dtype, rank, sizes));
    return result;
}
