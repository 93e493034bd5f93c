#include "jit/compile/stale_variants.h"

#include "base/error.h"
#include "jit/function/selector.h"

static const dg_op *overridden_op(const variant *subject)
{
    for (int i = 0; i < subject->custom_ops.count; i++) {
        const ir_custom_op *used = &subject->custom_ops.items[i];
        if (used->op->callbacks[RT_FAKE_RULE] != used->rule)
            return used->op;
    }
    return NULL;
}

void stale_drop_variants(dg_function *function)
{
    CATCH(frame)
        raise_again();
    function_lock(function);
    int64_t overrides = rt_override_count();
    arena *owner = &function->compiled;
    const dg_op *cause = NULL;
    variant_vec kept = {0};
    for (int id = 0; id < function->variants.count; id++) {
        const dg_op *op = overridden_op(function->variants.items[id]);
        cause = op ? op : cause;
        if (op)
            continue;
        /* Renumber a copy, so that a failure leaves the original unchanged. */
        variant *copy = ARENA_COPY(owner, variant, function->variants.items[id], 1);
        copy->info.id = kept.count;
        VEC_PUSH(owner, &kept, copy);
    }
    if (cause) {
        const char *reason =
            arena_format(owner, "the fake rule of %s was overridden", cause->info.qualified_name);
        function->selector = kept.count > 0 ? selector_new(owner, &kept) : NULL;
        function->variants = kept;
        function->stale_reason = reason;
    }
    function->overrides_seen = overrides;
}
