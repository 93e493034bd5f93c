#include "jit/prove/specialize.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "jit/prove/tracing.h"

static bool has_sizes(const variant *special, const hot_call *call)
{
    return special->example.count >= call->dim_count &&
           memcmp(special->example.items, call->sizes, sizeof(int64_t) * call->dim_count) == 0;
}

static const variant *general_variant(const variant_vec *variants, const hot_call *call)
{
    const variant *found = NULL;
    for (int id = 0; id < variants->count; id++) {
        const variant *each = variants->items[id];
        if (each->program == call->program && each->plan->sources.count >= call->dim_count)
            found = each;
        if (each->specializes == call->program && has_sizes(each, call))
            return NULL;
    }
    return found;
}

static plan *pinned_plan(arena *owner, const plan *general, const hot_call *call)
{
    plan *made = ARENA_COPY(owner, plan, general, 1);
    made->space = space_new(owner, &general->space->declarations);
    made->sources = (__typeof__(made->sources)){0};
    for (int id = 0; id < call->dim_count; id++) {
        dim each = general->space->dims.items[id];
        each.mode = DIM_STATIC;
        each.example = call->sizes[id];
        VEC_PUSH(owner, &made->sources, general->sources.items[id]);
        space_add_dim(made->space, each, dim_source_range(general->sources.items[id]));
    }
    space_declare(made->space, true);
    for (int i = 0; i < made->space->pinned.count; i++)
        made->space->pinned.items[i].why = "calls often have this size";
    return made;
}

proof prove_specialized(const dg_function *function, arena *owner, const hot_call *call)
{
    double start = clock_seconds();
    proof made = {.terms = function->terms};
    const variant *general = general_variant(&function->variants, call);
    if (!general || !general->effects->is_simple ||
        general->plan->space->pinned.count == general->plan->sources.count)
        return made;
    made.plan = pinned_plan(owner, general->plan, call);
    space *dims = made.plan->space;
    if (guards_first_failed(&dims->declared, space_example(dims)))
        return made;
    tracing job = {function->model, made.plan, .notes_ops = function->options.dump_dir != NULL};
    survey at_one_size = {dims, tracing_run, &job, .has_example = true, .most_paths = 1};
    /* Like the general one, it is for calls that give autograd nothing to record. */
    modes_hold((modes){.no_grad = true});
    survey_run(&at_one_size);
    if (at_one_size.end == SURVEY_WHOLE && at_one_size.paths.count == 1 &&
        at_one_size.paths.items[0]->traced->effects->is_simple)
        made.paths = at_one_size.paths;
    made.trace_seconds = job.seconds;
    made.prove_seconds = clock_seconds() - start - job.seconds;
    return made;
}
