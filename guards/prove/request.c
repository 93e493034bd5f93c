#include "guards/prove/request.h"

#include "base/error.h"
#include "guards/risks/limits.h"
#include "guards/survey/merge_captures.h"
#include "guards/verdict/assumed_overflow.h"
#include "guards/verdict/baked_sizes.h"
#include "guards/verdict/graph_overflow.h"

request request_of(const proof_subject *subject, bool is_miss)
{
    const dg_options *options = subject->options;
    request r = {.subject = subject, .leaves = subject->leaves};
    r.contract = contract_with_marks(subject->contract, &r.leaves, options->ignore_marks);
    r.max_paths = options->max_variants - (is_miss ? subject->variants.count : 0);
    /* The last variant that the limit allows is made as general as possible. */
    bool is_last = r.max_paths <= 1;
    r.rules = (signature_rules){.policy = is_last ? DG_POLICY_DYNAMIC : options->policy,
                                .makes_contiguous = is_last || options->no_recompile,
                                .skips_unknown_dims = subject->variants.count > 0,
                                .earlier = subject->variants};
    return r;
}

survey *request_survey(const request *r, signature *inputs, bool has_example)
{
    tracing job = {r->subject->model, .task = {inputs, &r->leaves, .overlaps = r->overlaps}};
    survey *result = ARENA_NEW(scratch(), survey);
    *result = (survey){.space = inputs->space,
                       .trace = tracing_run,
                       .context = ARENA_COPY(scratch(), tracing, &job, 1),
                       .has_example = has_example,
                       .has_dropped_declarations = r->has_dropped_declarations,
                       .is_final = r->subject->options->no_recompile || r->max_paths <= 1,
                       .max_paths = r->max_paths};
    survey_run_merging(result);
    return result;
}

verdict request_judge(const request *r, survey *surveyed)
{
    if (r->is_check || space_has_strict_dims(surveyed->space))
        survey_assess_risks(surveyed);
    verdict judged = verdict_of(surveyed);
    if (judged.error.kind == DG_OK)
        space_expect_assumptions_fit(surveyed->space);
    for (int i = 0; judged.error.kind == DG_OK && i < surveyed->paths.count; i++) {
        if (space_has_strict_dims(surveyed->space))
            graph_expect_no_overflow(surveyed->paths.items[i]->graph);
    }
    const dg_model_info *info = r->subject->info;
    if (judged.error.kind == DG_OK && r->is_check && r->subject->is_from_file)
        judged = verdict_on_outputs(surveyed, info->outputs, info->output_count);
    return judged.error.kind == DG_OK && r->is_check ? verdict_on_undecided(surveyed) : judged;
}

survey *request_survey_under(const request *r, const declarations *proposed, bool has_example)
{
    size_contract contract = r->contract;
    contract.declarations = *proposed;
    return request_survey(r, signature_new(scratch(), &contract, &r->leaves, &r->rules),
                          has_example);
}

static bool passes(const request *r, const declarations *proposed, bool has_example)
{
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    /* A fix is presented as proven, so it must pass `dimguard check` too. */
    request check = *r;
    check.is_check = r->is_check || !has_example;
    return request_judge(&check, request_survey_under(r, proposed, has_example)).error.kind ==
           DG_OK;
}

const proposed_fix *request_first_proven(const request *r, fix_vec proposals, bool has_example)
{
    for (int i = 0; i < proposals.count; i++) {
        if (passes(r, &proposals.items[i].declarations, has_example))
            return &proposals.items[i];
    }
    return NULL;
}
