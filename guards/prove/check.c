#include "guards/prove/check.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "guards/risks/limits.h"

/* New bounds can decide a run-time assertion that was undecided before, so a suggestion can fail
 * and get a fix of its own. Returns whether the suggestion, or the fix that replaces it, is proven.
 */
static bool prove_suggestion(const request *r, suggestion *proposed)
{
    arena *owner = scratch();
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    survey *surveyed = request_survey_under(r, &proposed->declarations, false);
    verdict judged = request_judge(r, surveyed);
    if (judged.error.kind == DG_OK) {
        /* With one path, `cover` adds nothing, so it is kept only if the user asked for it. */
        proposed->declarations.cover &= surveyed->paths.count > 1 || r->contract.declarations.cover;
        return true;
    }
    const proposed_fix *fix = request_first_proven(r, fixes_for_verdict(surveyed, &judged), false);
    if (fix)
        *proposed = (suggestion){declarations_copy(owner, &fix->declarations), .adds = true};
    return fix != NULL;
}

/* If no suggestion can be proven for all sizes, tries smaller and smaller upper bounds. */
static bool find_suggestion(const request *r, const survey *surveyed, suggestion *out)
{
    static const int64_t largest[] = {INT64_MAX, 65536, 4096, 256};
    bool adds_cover = surveyed->space->declarations.cover && !r->contract.declarations.cover;
    for (int i = 0; i < COUNT_OF(largest) && suggestion_for(surveyed, largest[i], out); i++) {
        if ((!out->adds && !adds_cover) || prove_suggestion(r, out)) {
            out->adds |= adds_cover && out->declarations.cover;
            return true;
        }
    }
    return false;
}

/* With `cover`, uses a new survey that follows both sides of each branch on undeclared dims. */
static bool try_suggestion(const request *r, const survey *surveyed, bool cover, suggestion *out)
{
    arena *owner = scratch();
    CATCH(frame) {
        if (must_propagate_error(error_status()))
            raise_again();
        return false;
    }
    if (cover) {
        declarations covered = r->contract.declarations;
        covered.cover = true;
        survey *wider = request_survey_under(r, &covered, false);
        if (wider->end != SURVEY_COMPLETE || wider->paths.count == 0)
            return false;
        survey_assess_risks(wider);
        surveyed = wider;
    }
    suggestion proposed;
    if (!find_suggestion(r, surveyed, &proposed))
        return false;
    *out = proposed;
    out->declarations = declarations_copy(owner, &proposed.declarations);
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

/* Adopts the bounds recorded in the model file, for the dims that the user has not mentioned or
 * renamed. */
static void adopt_exported_dims(request *r)
{
    const string_vec *exported = &r->subject->exported_dims;
    if (exported->count == 0)
        return;
    const space *mentioned = space_of_declarations(scratch(), &r->contract.declarations);
    const space *dims = signature_new(scratch(), &r->contract, &r->leaves, &r->rules)->space;
    text adopted = {.owner = scratch()};
    for (int i = 0; i < exported->count; i++) {
        declaration each = declaration_parse(scratch(), exported->items[i]);
        if (!space_find_dim(dims, each.name) || space_find_dim(mentioned, each.name))
            continue;
        declarations_add(scratch(), &r->contract.declarations, &each);
        text_separate(&adopted, ", ");
        text_add(&adopted, exported->items[i]);
    }
    if (adopted.length > 0)
        r->note = arena_format(scratch(), "the file was exported for %s", text_string(&adopted));
}

check_result prove_check(const proof_subject *subject, arena *owner)
{
    request r = request_of(subject, false);
    r.is_check = true;
    adopt_exported_dims(&r);
    check_result result = {.proven = prove_request(r, owner, NULL)};
    const survey *surveyed = result.proven.survey;
    if (!has_undeclared_dims(surveyed->space))
        return result;
    result.has_suggestion = try_suggestion(&r, surveyed, false, &result.suggestion);
    bool may_widen =
        !r.contract.declarations.cover && (!result.has_suggestion || result.suggestion.needs_cover);
    /* Prefer the suggestion with more variants only if it covers every working size. */
    suggestion wider;
    if (may_widen && try_suggestion(&r, surveyed, true, &wider) &&
        (!result.has_suggestion || wider.is_complete)) {
        result.has_suggestion = true;
        result.suggestion = wider;
    }
    return result;
}
