#include "jit/prove/prove.h"

#include "base/clock.h"
#include "base/error.h"
#include "guards/baked.h"
#include "guards/fixes.h"
#include "guards/limits.h"
#include "jit/prove/merge_captures.h"
#include "jit/prove/overlaps.h"
#include "jit/prove/tracing.h"
#include "runtime/device.h"

typedef struct request {
    const dg_function *function;
    contract terms;
    leaf_vec leaves;
    plan_rules rules;
    overlap_vec overlaps;
    bool is_released;
    int most_paths;
    bool is_check; /* No call waits, so what would only be checked at run time is judged too. */
} request;

static survey *survey_plan(const request *r, plan *inputs, bool has_example)
{
    tracing job = {r->function->model, inputs, &r->leaves, r->function->options.dump_dir != NULL,
                   .overlaps = r->overlaps};
    survey *made = ARENA_NEW(scratch(), survey);
    *made = (survey){.space = inputs->space,
                     .trace = tracing_run,
                     .context = ARENA_COPY(scratch(), tracing, &job, 1),
                     .has_example = has_example,
                     .is_released = r->is_released,
                     .most_paths = r->most_paths};
    survey_run_merging(made);
    return made;
}

static bool is_bounded(sym size)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), size, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (symbols.items[i]->role != SYM_BACKED ||
            sym_range_of(symbols.items[i]->self).max == INT64_MAX)
            return false;
    }
    return true;
}

/* Sizes without a bound are checked on each call instead. */
static void expect_no_overflow(const space *dims, const ir_graph *graph)
{
    for (int id = 0; space_has_strict_dims(dims) && id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        sym bytes = sym_scale(shape_numel(&node->shape), (int64_t)dg_dtype_size(node->dtype));
        if (sym_range_of(bytes).max == INT64_MAX && is_bounded(bytes) &&
            sym_upper_bound(bytes) == INT64_MAX)
            raise_at(node->where, DG_ERROR_OVERFLOW,
                     "at the largest declared sizes, the bytes of a %s tensor of sizes %s overflow "
                     "64 bits; declare smaller bounds",
                     dg_dtype_name(node->dtype), shape_text(&node->shape));
    }
}

static verdict judge(const request *r, survey *surveyed)
{
    if (r->is_check || space_has_strict_dims(surveyed->space))
        survey_assess(surveyed);
    verdict found = verdict_of(surveyed);
    for (int i = 0; found.error.kind == DG_OK && i < surveyed->paths.count; i++)
        expect_no_overflow(surveyed->space, surveyed->paths.items[i]->traced->trace.graph);
    const dg_model *model = r->function->model;
    if (found.error.kind == DG_OK && r->is_check && model->from_file)
        found = verdict_on_outputs(surveyed, model->info.outputs, model->info.output_count);
    return found.error.kind == DG_OK && r->is_check ? verdict_on_doubts(surveyed) : found;
}

static survey *survey_under(const request *r, const declarations *proposed, bool has_example)
{
    contract terms = r->terms;
    terms.declarations = *proposed;
    return survey_plan(r, plan_new(scratch(), &terms, &r->leaves, &r->rules), has_example);
}

/* A fix is offered only once the model has been traced under it and has passed. */
static bool passes(const request *r, const declarations *proposed, bool has_example)
{
    CATCH(frame) {
        if (ends_every_trial(error_status()))
            raise_again();
        return false;
    }
    request check = *r;
    check.is_check = r->is_check || !has_example;
    return judge(&check, survey_under(r, proposed, has_example)).error.kind == DG_OK;
}

_Noreturn static void raise_with_fix(const request *r, dg_error error, declarations_vec fixes,
                                     bool has_example)
{
    for (int i = 0; i < fixes.count && !error.fix; i++) {
        if (passes(r, &fixes.items[i], has_example)) {
            string_vec words = declarations_words(&fixes.items[i]);
            error.fix = words.items;
            error.fix_count = words.count;
        }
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
    const survey *surveyed = survey_plan(r, probe, false);
    if (surveyed->paths.count > 0)
        space_set_example(probe->space, surveyed->paths.items[0]->example.items,
                          surveyed->paths.items[0]->example.count);
    plan_resize_leaves(probe, &r->leaves);
    return plan_new(owner, &r->terms, &r->leaves, &r->rules);
}

static request request_of(const dg_function *function, dg_tensor *const *inputs, bool is_miss)
{
    const dg_options *options = &function->options;
    request r = {.function = function, .leaves = arguments_flatten(function->model, inputs)};
    r.terms = contract_with_marks(&function->terms, &r.leaves, options->ignore_marks);
    r.most_paths = options->max_variants - (is_miss ? function->variants.count : 0);
    const plan **earlier = ARENA_ARRAY(scratch(), const plan *, function->variants.count);
    for (int i = 0; i < function->variants.count; i++)
        earlier[i] = function->variants.items[i]->plan;
    /* The last variant that there is room for is the most general one. */
    bool is_last = r.most_paths <= 1;
    r.rules = (plan_rules){.policy = is_last ? DG_POLICY_DYNAMIC : options->policy,
                           .copies_layouts = is_last || options->no_recompile,
                           /* On a GPU a strided store would pass through the host. */
                           .writes_whole = function->device != RT_CPU,
                           .skips_unknown_dims = function->variants.count > 0,
                           .earlier = earlier,
                           .earlier_count = function->variants.count};
    return r;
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

static proof prove_request(request r, arena *owner, dg_tensor *const *inputs, const rt_miss *miss,
                           const survey **out)
{
    double start = clock_seconds();
    proof made = {.terms = r.terms};
    made.plan = inputs ? plan_for_call(&r, owner) : plan_without_example(&r, owner);
    if (miss)
        expect_room(&r, miss);
    survey *surveyed = survey_plan(&r, made.plan, inputs != NULL);
    if (needs_another_plan(&r, surveyed, made.plan)) {
        made.plan = plan_new(owner, &r.terms, &r.leaves, &r.rules);
        surveyed = survey_plan(&r, made.plan, inputs != NULL);
    }
    verdict found = judge(&r, surveyed);
    if (found.error.kind != DG_OK)
        raise_with_fix(&r, found.error, fixes_for_verdict(surveyed, &found), false);
    made.paths = surveyed->paths;
    made.trace_seconds = ((const tracing *)surveyed->context)->seconds;
    made.prove_seconds = clock_seconds() - start - made.trace_seconds;
    *out = surveyed;
    return made;
}

proof prove_call(dg_function *function, arena *owner, dg_tensor *const *inputs, const rt_miss *miss)
{
    return prove_request(request_of(function, inputs, miss != NULL), owner, inputs, miss,
                         &(const survey *){NULL});
}

/* Where no proof reaches all sizes, one may reach the smaller ones. */
static bool find_suggestion(const request *r, const survey *surveyed, arena *owner, suggestion *out)
{
    static const int64_t largest[] = {INT64_MAX, 65536, 4096, 256};
    CATCH(frame) {
        if (ends_every_trial(error_status()))
            raise_again();
        return false;
    }
    for (size_t i = 0; i < sizeof largest / sizeof *largest; i++) {
        if (!suggestion_for(surveyed, largest[i], out))
            return false;
        bool is_proven = !out->adds || passes(r, &out->declarations, false);
        if (is_proven) {
            out->declarations = declarations_copy(owner, &out->declarations);
            return true;
        }
    }
    return false;
}

/* The first survey left undeclared dims on one side of each branch. */
static bool find_covering_suggestion(const request *r, arena *owner, suggestion *out)
{
    CATCH(frame) {
        if (ends_every_trial(error_status()))
            raise_again();
        return false;
    }
    declarations covered = r->terms.declarations;
    covered.cover = true;
    survey *surveyed = survey_under(r, &covered, false);
    if (surveyed->end != SURVEY_WHOLE || surveyed->paths.count == 0)
        return false;
    survey_assess(surveyed);
    if (!find_suggestion(r, surveyed, owner, out))
        return false;
    out->declarations.cover = false;
    out->declarations.cover = !passes(r, &out->declarations, false);
    out->adds = out->adds || out->declarations.cover;
    return true;
}

static bool has_undeclared_dims(const space *dims)
{
    for (int i = 0; i < dims->dims.count; i++) {
        if (suggestion_may_bound(dims, &dims->dims.items[i]))
            return true;
    }
    return false;
}

proof prove_check(dg_function *function, arena *owner, dg_tensor *const *inputs)
{
    request r = request_of(function, inputs, false);
    r.is_check = true;
    const survey *surveyed = NULL;
    proof made = prove_request(r, owner, inputs, NULL, &surveyed);
    if (!has_undeclared_dims(surveyed->space))
        return made;
    made.has_suggestion = find_suggestion(&r, surveyed, scratch(), &made.suggestion);
    suggestion wider;
    if ((!made.has_suggestion || made.suggestion.needs_cover) &&
        find_covering_suggestion(&r, scratch(), &wider)) {
        made.has_suggestion = true;
        made.suggestion = wider;
    }
    return made;
}
