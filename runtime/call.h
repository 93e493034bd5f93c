/* Runs one call, from its tensors to its results. The caller binds an invocation to a selector,
 * fills in the tensors and the extras that only it knows, selects a route and runs it. Nothing
 * takes a lock. */
#ifndef DIMGUARD_RUNTIME_CALL_H
#define DIMGUARD_RUNTIME_CALL_H

#include <dimguard/buffer.h>

#include "runtime/dispatch.h"
#include "runtime/workspace.h"

#define RT_INVOCATION_WORDS 512

/* An invocation: the arguments, results and temporary arrays of one call. It is on the stack.
 * Arrays that do not fit in `words` go in `overflow`, a workspace taken from the buffer pool. */
typedef struct rt_invocation {
    const rt_variant_selector *selector;
    const rt_tensor **tensors; /* By slot. */
    int64_t *extras;

    rt_tensor *results; /* Set by the run. The invocation holds their references. */
    int result_count;

    rt_buffer *buffer_pool;
    rt_workspace *overflow;
    int blocks_used;
    size_t words_used;
    int64_t words[RT_INVOCATION_WORDS];
} rt_invocation;

/* Declares an invocation that is released at the end of the block. A CATCH must follow it in that
 * block, or an error would unwind past the release. */
#define RT_INVOCATION(name, buffer_pool)                                                           \
    rt_invocation name __attribute__((cleanup(rt_invocation_end)));                                \
    rt_invocation_begin(&(name), buffer_pool)

static inline void rt_invocation_begin(rt_invocation *invocation, rt_buffer *buffer_pool)
{
    invocation->buffer_pool = buffer_pool;
    invocation->overflow = NULL;
    invocation->result_count = 0;
}

void rt_invocation_end(rt_invocation *invocation);

/* The slow path of rt_invocation_alloc. */
void *rt_invocation_alloc_overflow(rt_invocation *invocation, size_t bytes);

/* The memory is not zeroed, and is valid until the invocation is bound again. */
static inline void *rt_invocation_alloc(rt_invocation *invocation, size_t bytes)
{
    size_t words = (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (words > RT_INVOCATION_WORDS - invocation->words_used)
        return rt_invocation_alloc_overflow(invocation, bytes);
    invocation->words_used += words;
    return invocation->words + invocation->words_used - words;
}

#define RT_INVOCATION_ARRAY(invocation, type, count)                                               \
    ((type *)rt_invocation_alloc(invocation, sizeof(type) * (size_t)(count)))

static inline void rt_invocation_bind(rt_invocation *invocation,
                                      const rt_variant_selector *selector)
{
    invocation->selector = selector;
    invocation->words_used = 0;
    invocation->blocks_used = 0;
    invocation->tensors = RT_INVOCATION_ARRAY(invocation, const rt_tensor *, selector->slots.count);
    invocation->extras = RT_INVOCATION_ARRAY(invocation, int64_t, selector->extras.count);
}

/* Fills in the tensors of a bound invocation, from one buffer for each slot. */
void rt_invocation_bind_buffers(rt_invocation *invocation, const dg_buffer *inputs);

/* Computes an RT_EXTRA_OVERLAPS or RT_EXTRA_ELEMENT from the invocation's tensors. */
int64_t rt_invocation_compute_extra(const rt_invocation *invocation, const rt_extra *extra);

/* Runs the guard function. NULL on a miss. */
static inline const rt_route *rt_invocation_select(const rt_invocation *invocation)
{
    int32_t index = invocation->selector->select(invocation->tensors, invocation->extras);
    return index < 0 ? NULL : &invocation->selector->routes.items[index];
}

typedef struct rt_run_settings {
    int64_t device;
    int threads;
    bool profile;
    const rt_session_call *session; /* May be NULL. Only for calls into buffers. */
} rt_run_settings;

/* Runs the route and sets the invocation's results. They stay on the GPU only if an input was
 * there. */
void rt_invocation_run(rt_invocation *invocation, const rt_route *route,
                       const rt_run_settings *settings);

/* As rt_invocation_run, but writes the results to the caller's buffers, one for each output. */
void rt_invocation_run_into(rt_invocation *invocation, const rt_route *route,
                            const rt_run_settings *settings, dg_buffer *outputs);

#endif
