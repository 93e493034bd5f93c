/* Counts calls by their sizes, and compiles a specialised variant for frequent ("hot") sizes on a
 * background thread. */
#ifndef DIMGUARD_JIT_COMPILE_HOT_SIZES_H
#define DIMGUARD_JIT_COMPILE_HOT_SIZES_H

#include "jit/function/function.h"
#include "runtime/call.h"

typedef struct hot_sizes hot_sizes;

/* In the function's arena. */
hot_sizes *hot_sizes_new(dg_function *function);

/* Counts a call that the route has just served. It takes no lock, and never fails. */
void hot_sizes_note(hot_sizes *hot, const rt_route *route, const rt_invocation *invocation);

/* The first resets the counts, and the second joins the background thread. Both accept NULL, and no
 * call may be under way. */
void hot_sizes_forget(hot_sizes *hot);
void hot_sizes_join(hot_sizes *hot);

#endif
