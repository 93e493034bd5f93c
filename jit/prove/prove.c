#include "jit/prove/prove.h"

#include "base/clock.h"
#include "base/error.h"
#include "jit/prove/overlaps.h"
#include "jit/prove/tracing.h"

_Noreturn static void raise_with_fix(const request *r, dg_error error, declarations_vec fixes,
                                     bool has_example)
{
    if (r->note)
        error.message = arena_format(scratch(), "%s; %s", error.message, r->note);
    const declarations *fix = request_first_proven(r, fixes, has_example);
    if (fix) {
        string_vec words = declarations_words(fix);
        error.fix = words.items;
        error.fix_count = words.count;
    }
    raise_described(&error);
}

/* The plan for a real call, which must be within the declarations or be released from them. */
static plan *plan_for_call(request *r, arena *owner)
{
    plan *inputs = plan_new(owner, &r->terms, &r->leaves, &r->rules);
    const space *dims = inputs->space;
    const int64_t *example = space_example(dims);
    const guard *failed = guards_first_failed(&dims->declared, example);
    if (!failed)
        return inputs;
    space_expect_satisfiable(dims);
    if (r->function->options.out_of_range == DG_OUT_OF_RANGE_RECOMPILE) {
        r->is_released = true;
        r->terms.declarations = declarations_released_for_example(dims);
        return plan_new(owner, &r->terms, &r->leaves, &r->rules);
    }
    declarations wider[2] = {fix_to_admit_example(dims)};
    wider[1] = wider[0];
    wider[1].cover = true;
    r->most_paths = r->function->options.max_variants;
    raise_with_fix(r, out_of_bounds_error(dims, failed, example),
                   (declarations_vec){wider, wider[0].cover ? 1 : 2, 2}, true);
}

/* A static dim needs a size that the model accepts, which only a dynamic trace can find. */
static plan *plan_without_example(request *r, arena *owner)
{
    plan *inputs = plan_new(owner, &r->terms, &r->leaves, &r->rules);
    if (inputs->space->pinned.count == 0)
        return inputs;
    contract loose = contract_copy(scratch(), &r->terms);
    loose.declarations.cover = false;
    for (int i = 0; i < loose.declarations.dims.count; i++) {
        declaration *each = &loose.declarations.dims.items[i];
        each->kind = each->kind == DECLARED_STATIC ? DECLARED_FREE : each->kind;
    }
    plan *probe =
        plan_new(scratch(), &loose, &r->leaves, &(plan_rules){.policy = DG_POLICY_DYNAMIC});
    const survey *surveyed = request_survey(r, probe, false);
    if (surveyed->paths.count > 0)
        space_set_example(probe->space, surveyed->paths.items[0]->example.items,
                          surveyed->paths.items[0]->example.count);
    plan_resize_leaves(probe, &r->leaves);
    return plan_new(owner, &r->terms, &r->leaves, &r->rules);
}

static void expect_room(const request *r, const rt_miss *miss)
{
    const dg_options *options = &r->function->options;
    dg_error error = miss->error; /* It has the failed guard's place and the call's sizes. */
    if (options->no_recompile) {
        error.kind = DG_ERROR_RECOMPILE;
        error.message = arena_format(
            scratch(), "the call needs a recompile, which %s: %s",
            r->function->model->saved ? "an artifact cannot do" : "is turned off", miss->reason);
    } else if (r->most_paths < 1) {
        error.kind = DG_ERROR_VARIANT_LIMIT;
        error.message = arena_format(
            scratch(),
            "the limit of %d variant%s is reached, and not even the most general one "
            "accepts the call: %s",
            options->max_variants, options->max_variants == 1 ? "" : "s", miss->reason);
    } else {
        return;
    }
    raise_described(&error);
}

static bool reads_strides(const survey *surveyed)
{
    bool reads = surveyed->refused && surveyed->refused->traced->trace.reads_strides;
    for (int i = 0; i < surveyed->paths.count; i++)
        reads = reads || surveyed->paths.items[i]->traced->trace.reads_strides;
    return reads;
}

/* The first traces take inputs to be apart, and may not know their strides. Only they can show that
 * the model would notice. */
static bool needs_another_plan(request *r, const survey *surveyed, plan *inputs)
{
    r->overlaps = overlaps_find(&r->leaves, &surveyed->paths);
    inputs->keeps_layouts = r->rules.keeps_layouts =
        r->overlaps.count > 0 || reads_strides(surveyed);
    bool is_vague = false;
    for (int i = 0; i < inputs->form_count; i++)
        is_vague |=
            inputs->forms[i].layout == LAYOUT_COPIED || inputs->forms[i].layout == LAYOUT_STRIDED;
    return r->overlaps.count > 0 || (inputs->keeps_layouts && is_vague);
}

proof prove_request(request r, arena *owner, dg_tensor *const *inputs, const rt_miss *miss)
{
    double start = clock_seconds();
    proof made = {.terms = r.terms};
    made.plan = inputs ? plan_for_call(&r, owner) : plan_without_example(&r, owner);
    if (miss)
        expect_room(&r, miss);
    survey *surveyed = request_survey(&r, made.plan, inputs != NULL);
    if (needs_another_plan(&r, surveyed, made.plan)) {
        made.plan = plan_new(owner, &r.terms, &r.leaves, &r.rules);
        surveyed = request_survey(&r, made.plan, inputs != NULL);
    }
    verdict found = request_judge(&r, surveyed);
    if (found.error.kind != DG_OK)
        raise_with_fix(&r, found.error, fixes_for_verdict(surveyed, &found), false);
    made.paths = surveyed->paths;
    made.trace_seconds = ((const tracing *)surveyed->context)->seconds;
    made.prove_seconds = clock_seconds() - start - made.trace_seconds;
    made.survey = surveyed;
    return made;
}

proof prove_call(dg_function *function, arena *owner, dg_tensor *const *inputs, const rt_miss *miss)
{
    return prove_request(request_of(function, inputs, miss != NULL), owner, inputs, miss);
}
