#include "jit/call/explain_miss.h"

#include "base/error.h"
#include "jit/call/apply_effects.h"

rt_miss explain_miss(const dg_function *function, dg_tensor *const *inputs)
{
    if (function->stale_reason || function->variants.count == 0)
        return (rt_miss){.reason = function->stale_reason};
    leaf_vec leaves = arguments_flatten(function->model, inputs);
    rt_argument *arguments = ARENA_ARRAY(scratch(), rt_argument, leaves.count);
    for (int i = 0; i < leaves.count; i++) {
        const leaf *each = &leaves.items[i];
        arguments[i] = (rt_argument){each->key, each->name, &each->plain, each->is_number};
    }
    rt_variant_selector candidates = *function->selector;
    candidates.routes.items = ARENA_ARRAY(scratch(), rt_route, candidates.routes.count);
    candidates.routes.count = 0;
    for (int i = 0; i < function->selector->routes.count; i++) {
        const rt_route *route = &function->selector->routes.items[i];
        if (effects_fit_call(route, inputs, function->model->info.input_count))
            candidates.routes.items[candidates.routes.count++] = *route;
    }
    if (candidates.routes.count == 0)
        return (rt_miss){.reason = "the grad or inference mode is new, or which tensors require "
                                   "grad or are inference tensors"};
    return rt_explain_miss(&candidates, arguments, leaves.count);
}
