/* A replay's figures as tables and sentences, for the terminal and for pages. All in scratch(). A
 * table that would have more than `max` rows has a footnote that counts the rest. */
#ifndef DIMGUARD_TOOLS_REPORT_REPLAY_TABLES_H
#define DIMGUARD_TOOLS_REPORT_REPLAY_TABLES_H

#include <dimguard/replay.h>

#include "tools/formats/table.h"

/* Compiles, times and memory, with one column for each policy. */
table policy_table(const dg_replay *replay);

/* The median time of the most frequent sizes, with one column for each policy. */
table shape_table(const dg_replay *replay, int max);

/* Each call that compiled, and why. */
table compile_table(const dg_replay *replay, const dg_replay_run *run, int max);

/* Time by kernel, the slowest first. */
table profile_table(const dg_profile *profile, int max);

const char *format_stream(const dg_replay *replay);

/* Why the call compiled. */
const char *compile_reason(const dg_timed_call *call);

/* What to say before the suggested declarations, or in their place. */
const char *format_advice(const dg_replay *replay);

#endif
