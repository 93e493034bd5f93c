#include "jit/compile/specialize.h"

#include <string.h>

#include "base/error.h"

static bool has_sizes(const variant *special, const hot_call *call)
{
    return special->proven.example.count >= call->dim_count &&
           memcmp(special->proven.example.items, call->sizes, sizeof(int64_t) * call->dim_count) ==
               0;
}

/* The variant that served the call. NULL if it is gone, or is already specialised for these
 * sizes. */
static const variant *general_variant(const variant_vec *variants, const hot_call *call)
{
    const variant *general = NULL;
    for (int id = 0; id < variants->count; id++) {
        const variant *each = variants->items[id];
        if (each->program == call->program &&
            each->proven.signature->sources.count >= call->dim_count)
            general = each;
        if (each->specializes == call->program && has_sizes(each, call))
            return NULL;
    }
    return general;
}

proof prove_specialized(const dg_function *function, arena *owner, const hot_call *call)
{
    const variant *general = general_variant(&function->variants, call);
    if (!general || !general->effects->is_simple)
        return (proof){0};
    const signature *inputs = general->proven.signature;
    if (inputs->space->static_equalities.count == inputs->sources.count)
        return (proof){0};
    /* Like the general variant, this one serves only calls that give autograd nothing to record. */
    modes_set_scoped((modes){.no_grad = true});
    proof result =
        prove_at_sizes(function_tracer(function), owner, inputs, call->sizes, call->dim_count);
    result.contract = function->contract;
    return result.paths.count > 0 && result.paths.items[0]->traced->effects->is_simple ? result
                                                                                       : (proof){0};
}
