/* Runs one call, from its tensors to its results. The caller binds a frame to a selector, fills
 * in the tensors and the extras that only it knows, selects a route and runs it. Nothing takes a
 * lock. */
#ifndef DIMGUARD_RUNTIME_CALL_H
#define DIMGUARD_RUNTIME_CALL_H

#include <dimguard/buffer.h>

#include "runtime/dispatch.h"
#include "runtime/workspace.h"

#define RT_FRAME_WORDS 512

/* The memory of one call. It is on the stack, and spills into a borrowed workspace. */
typedef struct rt_frame {
    const rt_variant_selector *selector;
    const rt_tensor **tensors; /* By slot. */
    int64_t *extras;

    rt_tensor *results; /* Set by the run. The frame holds their references. */
    int result_count;

    rt_buffer *buffer_pool;
    rt_workspace *borrowed;
    int blocks_used;
    size_t words_used;
    int64_t words[RT_FRAME_WORDS];
} rt_frame;

/* Declares a frame that is released at the end of the block. A CATCH must follow it in that
 * block. */
#define RT_FRAME(name, frame_pool)                                                                 \
    rt_frame name __attribute__((cleanup(rt_frame_end)));                                          \
    rt_frame_begin(&(name), frame_pool)

static inline void rt_frame_begin(rt_frame *frame, rt_buffer *buffer_pool)
{
    frame->buffer_pool = buffer_pool;
    frame->borrowed = NULL;
    frame->result_count = 0;
}

void rt_frame_end(rt_frame *frame);

void *rt_frame_borrow(rt_frame *frame, size_t bytes);

/* The memory is not zeroed, and is valid until the frame is bound again. */
static inline void *rt_frame_alloc(rt_frame *frame, size_t bytes)
{
    size_t words = (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (words > RT_FRAME_WORDS - frame->words_used)
        return rt_frame_borrow(frame, bytes);
    frame->words_used += words;
    return frame->words + frame->words_used - words;
}

#define RT_FRAME_ARRAY(frame, type, count)                                                         \
    ((type *)rt_frame_alloc(frame, sizeof(type) * (size_t)(count)))

static inline void rt_frame_bind(rt_frame *frame, const rt_variant_selector *selector)
{
    frame->selector = selector;
    frame->words_used = 0;
    frame->blocks_used = 0;
    frame->tensors = RT_FRAME_ARRAY(frame, const rt_tensor *, selector->slots.count);
    frame->extras = RT_FRAME_ARRAY(frame, int64_t, selector->extras.count);
}

/* Fills in the tensors of a bound frame, from one buffer for each slot. */
void rt_frame_take_buffers(rt_frame *frame, const dg_buffer *inputs);

/* Computes an RT_EXTRA_OVERLAPS or RT_EXTRA_ELEMENT from the frame's tensors. */
int64_t rt_frame_derive(const rt_frame *frame, const rt_extra *wanted);

/* Runs the guard function. NULL on a miss. */
static inline const rt_route *rt_frame_select(const rt_frame *frame)
{
    int32_t index = frame->selector->select(frame->tensors, frame->extras);
    return index < 0 ? NULL : &frame->selector->routes.items[index];
}

typedef struct rt_settings {
    int64_t device;
    int threads;
    bool profile;
    const rt_session_call *session; /* May be NULL. Only for calls into buffers. */
} rt_settings;

/* Runs the route and sets the frame's results. They stay on the GPU only if an input was there. */
void rt_frame_run(rt_frame *frame, const rt_route *route, const rt_settings *settings);

/* As rt_frame_run, but writes the results to the caller's buffers, one for each output. */
void rt_frame_run_into(rt_frame *frame, const rt_route *route, const rt_settings *settings,
                       dg_buffer *outputs);

#endif
