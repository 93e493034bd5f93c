#include "guards/prove/prove.h"

#include "base/clock.h"
#include "base/error.h"

static string_vec words_of(const proposed_fix *fix)
{
    return fix ? declarations_to_arguments(&fix->declarations) : (string_vec){0};
}

/* The first proven proposal after `chosen` that leaves nothing out, or NULL. */
static const proposed_fix *next_exact_fix(const request *r, fix_vec fixes,
                                          const proposed_fix *chosen, bool has_example)
{
    fix_vec exact = {0};
    for (const proposed_fix *each = chosen + 1; each < fixes.items + fixes.count; each++) {
        if (!each->leaves_out)
            VEC_PUSH(scratch(), &exact, *each);
    }
    return request_first_proven(r, exact, has_example);
}

_Noreturn static void raise_with_fix(const request *r, dg_error error, fix_vec fixes,
                                     bool has_example)
{
    if (r->note)
        error.message = arena_format(scratch(), "%s; %s", error.message, r->note);
    const proposed_fix *fix = request_first_proven(r, fixes, has_example);
    string_vec words = words_of(fix);
    error.fix = words.items;
    error.fix_count = words.count;
    error.fix_leaves_out = fix && fix->leaves_out;
    words = words_of(error.fix_leaves_out ? next_exact_fix(r, fixes, fix, has_example) : NULL);
    error.exact_fix = words.items;
    error.exact_fix_count = words.count;
    raise_described(&error);
}

/* The signature for a real call. If the call is outside the declarations, this raises an error or,
 * where the options allow, drops the declarations that it fails. */
static signature *signature_for_call(request *r, arena *owner)
{
    signature *inputs = signature_new(owner, &r->contract, &r->leaves, &r->rules);
    const space *dims = inputs->space;
    const int64_t *example = space_example(dims);
    const guard *failed = guards_first_failed(&dims->declared, example);
    if (!failed)
        return inputs;
    space_expect_satisfiable(dims);
    if (r->subject->options->out_of_range == DG_OUT_OF_RANGE_RECOMPILE) {
        r->has_dropped_declarations = true;
        r->contract.declarations = declarations_met_by_example(dims);
        return signature_new(owner, &r->contract, &r->leaves, &r->rules);
    }
    /* Propose bounds that admit the call: as they are, and then with `cover` if it was off. */
    proposed_fix wider[2] = {{.declarations = fix_to_admit_example(dims)}};
    wider[1] = wider[0];
    wider[1].declarations.cover = true;
    r->max_paths = r->subject->options->max_variants;
    raise_with_fix(r, out_of_bounds_error(dims, failed, example),
                   (fix_vec){wider, wider[0].declarations.cover ? 1 : 2, 2}, true);
}

/* With no example, a static dim needs a size that the model accepts. A survey with every dim
 * dynamic finds one. */
static signature *signature_without_example(request *r, arena *owner)
{
    signature *inputs = signature_new(owner, &r->contract, &r->leaves, &r->rules);
    if (inputs->space->static_equalities.count == 0)
        return inputs;
    size_contract all_dynamic = contract_copy(scratch(), &r->contract);
    all_dynamic.declarations.cover = false;
    for (int i = 0; i < all_dynamic.declarations.dims.count; i++) {
        declaration *each = &all_dynamic.declarations.dims.items[i];
        each->kind = each->kind == DECLARED_STATIC ? DECLARED_FREE : each->kind;
    }
    signature *probe = signature_new(scratch(), &all_dynamic, &r->leaves,
                                     &(signature_rules){.policy = DG_POLICY_DYNAMIC});
    const survey *surveyed = request_survey(r, probe, false);
    if (surveyed->paths.count > 0)
        space_set_example(probe->space, surveyed->paths.items[0]->example.items,
                          surveyed->paths.items[0]->example.count);
    signature_resize_leaves(probe, &r->leaves);
    return signature_new(owner, &r->contract, &r->leaves, &r->rules);
}

static void expect_recompile_allowed(const request *r, const rt_miss *miss)
{
    const dg_options *options = r->subject->options;
    dg_error error = miss->error; /* Has the failed guard's location and the call's sizes. */
    if (options->no_recompile) {
        error.kind = DG_ERROR_RECOMPILE;
        error.message =
            arena_format(scratch(), "the call needs a recompile, which %s: %s",
                         r->subject->model.is_artifact ? "an artifact cannot do" : "is turned off",
                         miss->reason);
    } else if (r->max_paths < 1) {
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
    bool reads = surveyed->refused && surveyed->refused->reads_strides;
    for (int i = 0; i < surveyed->paths.count; i++)
        reads = reads || surveyed->paths.items[i]->reads_strides;
    return reads;
}

/* The first traces assume that inputs do not overlap, and may not know their strides. Returns
 * whether they show that the model depends on either, so that it must be traced again. */
static bool needs_another_signature(request *r, const survey *surveyed, signature *inputs)
{
    r->overlaps = r->subject->model.find_overlaps(&r->leaves, &surveyed->paths);
    inputs->keeps_layouts = r->rules.keeps_layouts = r->overlaps || reads_strides(surveyed);
    bool has_unknown_strides = false;
    for (int i = 0; i < inputs->spec_count; i++)
        has_unknown_strides |=
            inputs->specs[i].layout == LAYOUT_COPIED || inputs->specs[i].layout == LAYOUT_STRIDED;
    return r->overlaps || (inputs->keeps_layouts && has_unknown_strides);
}

proof prove_request(request r, arena *owner, const rt_miss *miss)
{
    double start = clock_seconds();
    bool has_example = r.subject->has_example;
    proof result = {.contract = r.contract};
    result.signature =
        has_example ? signature_for_call(&r, owner) : signature_without_example(&r, owner);
    if (miss)
        expect_recompile_allowed(&r, miss);
    survey *surveyed = request_survey(&r, result.signature, has_example);
    if (needs_another_signature(&r, surveyed, result.signature)) {
        result.signature = signature_new(owner, &r.contract, &r.leaves, &r.rules);
        surveyed = request_survey(&r, result.signature, has_example);
    }
    verdict judged = request_judge(&r, surveyed);
    if (judged.error.kind != DG_OK)
        raise_with_fix(&r, judged.error, fixes_for_verdict(surveyed, &judged), false);
    result.paths = surveyed->paths;
    result.trace_seconds = ((const tracing *)surveyed->context)->seconds;
    result.prove_seconds = clock_seconds() - start - result.trace_seconds;
    result.survey = surveyed;
    return result;
}

proof prove_call(const proof_subject *subject, arena *owner, const rt_miss *miss)
{
    return prove_request(request_of(subject, miss != NULL), owner, miss);
}

proof prove_at_sizes(tracer model, arena *owner, const signature *general, const int64_t *sizes,
                     int dim_count)
{
    double start = clock_seconds();
    proof result = {.signature = signature_static_at(owner, general, sizes, dim_count)};
    space *dims = result.signature->space;
    if (guards_first_failed(&dims->declared, space_example(dims)))
        return result;
    tracing job = {model, .task = {.inputs = result.signature}};
    survey at_one_size = {dims, tracing_run, &job, .has_example = true, .max_paths = 1};
    survey_run(&at_one_size);
    if (at_one_size.end == SURVEY_COMPLETE && at_one_size.paths.count == 1)
        result.paths = at_one_size.paths;
    result.trace_seconds = job.seconds;
    result.prove_seconds = clock_seconds() - start - job.seconds;
    return result;
}
