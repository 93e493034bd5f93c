/* Holding a function still, for those that need nothing of what is inside one. */
#ifndef DIMGUARD_JIT_FUNCTION_LOCK_H
#define DIMGUARD_JIT_FUNCTION_LOCK_H

#include <dimguard/function.h>

/* Takes the lock until the scratch arena is cleared. Raises if the function is NULL. */
void function_lock(dg_function *function);

#endif
