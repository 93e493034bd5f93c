#include <dimguard/random.h>

#include "base/error.h"
#include "jit/state.h"
#include "runtime/random.h"

dg_status dg_function_seed(dg_function *function, uint64_t seed)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    /* An artifact's programs were read, and not made by the session. */
    rt_generator_seed(function->model->saved
                          ? rt_program_generator(function->dispatcher->routes.items[0].program)
                          : codegen_session_generator(function->session),
                      seed);
    return DG_OK;
}
