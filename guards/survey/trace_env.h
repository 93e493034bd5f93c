/* What a trace may assume, and what it has relied on. Each trace has a shape environment of its
 * own, whose symbols are the signature's dims by name. */
#ifndef DIMGUARD_GUARDS_SURVEY_TRACE_ENV_H
#define DIMGUARD_GUARDS_SURVEY_TRACE_ENV_H

#include "guards/survey/tracing.h"

/* It knows the static sizes, and unless the task is bare, the declarations. */
sym_env *trace_env_new(arena *owner, const trace_task *task);

/* The dim's symbol there, added if it is new. */
sym trace_env_symbol(sym_env *env, const dim *subject);

/* A condition of the space, on the environment's symbols. */
sym trace_env_import(sym_env *env, sym condition);

/* The guards and requirements that the trace recorded, as the space's. */
guard_vec trace_env_events(space *dims, const sym_env *env);

#endif
