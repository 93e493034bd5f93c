/* Merges equivalent captures of a foreign tracer.
 *
 * PyTorch guards on the sizes 0 and 1 even for `x * 2`, so a survey finds several paths where the
 * model has one. If one path's program, interpreted at another path's sizes, builds the same graph
 * as that path's own program, then it serves both and the guards between them are dropped. */
#ifndef DIMGUARD_GUARDS_SURVEY_MERGE_CAPTURES_H
#define DIMGUARD_GUARDS_SURVEY_MERGE_CAPTURES_H

#include "guards/survey/survey.h"

/* As survey_run, for a survey whose tracer is tracing_run. */
void survey_run_merging(survey *surveyed);

#endif
