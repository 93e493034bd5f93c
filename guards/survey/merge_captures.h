/* Merges a foreign tracer's captures.
 *
 * PyTorch guards on 0 and 1 even for `x * 2`, so a survey finds several paths where the model has
 * one. If the program of one path builds, at the sizes of another, the very graph that the other's
 * own program builds there, then it serves both, and the guards between them go. */
#ifndef DIMGUARD_GUARDS_SURVEY_MERGE_CAPTURES_H
#define DIMGUARD_GUARDS_SURVEY_MERGE_CAPTURES_H

#include "guards/survey/survey.h"

/* As survey_run, for a survey whose tracer is tracing_run. */
void survey_run_merging(survey *subject);

#endif
