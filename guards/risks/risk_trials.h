/* Decides what value bounds leave open about a risk, by running trials at chosen sizes. */
#ifndef DIMGUARD_GUARDS_RISKS_RISK_TRIALS_H
#define DIMGUARD_GUARDS_RISKS_RISK_TRIALS_H

#include "guards/risks/risks.h"

/* As find_witness, at a point of the subspace. */
trial_outcome risk_run_trial(path_risks *risks, const risk *subject, const int64_t *point,
                             const char **data);

/* Checks that the requirements left to the caller can be met. Returns NULL, or a risk and a point
 * of the subspace at which no data was found that passes it and the risks before it. */
const risk *risk_never_passed(path_risks *risks, sym subspace, int64_t **point);

/* The space's dims among these symbols of a trace, in the scratch arena. */
sym_symbol_vec risk_dims(space *dims, const sym_symbol_vec *traced, bool only_strict);

/* Whether an input is added to the checked value, and so could make it arbitrarily large. */
bool risk_has_offset(const ir_graph *graph, const risk *subject);

/* Whether the condition is a lower bound on a data-dependent size. */
bool risk_is_lower_bound(sym condition);

/* Value bounds may give a limit that is too strict. If the check does not depend on data, trials
 * find the exact limit. */
void risk_refine_limit_by_trials(path_risks *risks, risk *subject);

/* Classifies by trials an assertion that, by value bounds alone, may fail at every size. The bounds
 * may just be loose. */
void risk_classify_by_trials(path_risks *risks, risk *subject, bool has_unknown_bound);

#endif
