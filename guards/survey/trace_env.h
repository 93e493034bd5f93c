/* Sets up a trace's shape environment, and reads back the conditions that it recorded. Each trace
 * has its own environment, whose symbols match the signature's dims by name. */
#ifndef DIMGUARD_GUARDS_SURVEY_TRACE_ENV_H
#define DIMGUARD_GUARDS_SURVEY_TRACE_ENV_H

#include "guards/survey/tracing.h"

/* The environment assumes the static sizes and, unless the task is bare, the declarations. */
sym_env *trace_env_new(arena *owner, const trace_task *task);

/* The dim's symbol in the environment, added if it is new. */
sym trace_env_symbol(sym_env *env, const dim *wanted);

/* Translates a condition from the space to the environment. */
sym trace_env_import(sym_env *env, sym condition);

/* The guards and requirements that the trace recorded, translated to the space. */
guard_vec trace_env_predicates(space *dims, const sym_env *env);

#endif
