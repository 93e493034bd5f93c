/* The public ways to begin, end and ask about modes. */
#include "frontend/tensor/modes.h"
#include "base/error.h"
#include "frontend/trace/dependencies.h"

static dg_status begin(modes wanted)
{
    CATCH(frame)
        return scope_note_error();
    modes_begin(arena_new_child(scratch()), wanted);
    return DG_OK;
}

dg_status dg_mode_end(void)
{
    CATCH(frame)
        return scope_note_error();
    modes_end();
    return DG_OK;
}

dg_status dg_grad_mode_begin(bool enabled)
{
    modes wanted = modes_now();
    wanted.no_grad = !enabled;
    trace_note_autograd_use();
    return begin(wanted);
}

dg_status dg_inference_mode_begin(bool enabled)
{
    modes wanted = modes_now();
    wanted.inference = wanted.no_grad = enabled;
    trace_note_autograd_use();
    return begin(wanted);
}

dg_status dg_cross_check_begin(void)
{
    modes wanted = modes_now();
    wanted.cross_checks = true;
    return begin(wanted);
}

bool dg_is_grad_enabled(void)
{
    trace_note_autograd_use();
    return !modes_now().no_grad;
}

bool dg_is_inference_mode(void)
{
    trace_note_autograd_use();
    return modes_now().inference;
}
