/* Settles what bounds leave open of a risk, by running it at chosen sizes. */
#ifndef DIMGUARD_GUARDS_RISKS_RISK_TRIALS_H
#define DIMGUARD_GUARDS_RISKS_RISK_TRIALS_H

#include "guards/risks/risks.h"

/* As find_witness, at a point of the subspace. */
trial_outcome risk_try(path_risks *risks, const risk *subject, const int64_t *point,
                       const char **data);

/* What is left to the caller must be possible. Returns NULL, or a risk and a point of the subspace
 * at which no data was found that passes it and those before it. */
const risk *risk_never_passed(path_risks *risks, sym subspace, int64_t **point);

/* The space's dims among these symbols of a trace, in the scratch arena. */
sym_symbol_vec risk_dims(space *dims, const sym_symbol_vec *traced, bool only_strict);

/* Whether an input is added to the value, and so could move it anywhere. */
bool risk_has_offset(const ir_graph *graph, const risk *subject);

/* Whether the condition wants a size from data to be at least so large. */
bool risk_asks_for_enough(sym condition);

/* Bounds may put a limit too early. With no data, runs show where it really is. */
void risk_tighten_by_runs(path_risks *risks, risk *subject);

/* For an assertion that the bounds let fail at every size. They may be loose, so trials must not
 * show otherwise. */
void risk_sort_by_trials(path_risks *risks, risk *subject, bool is_lost);

#endif
