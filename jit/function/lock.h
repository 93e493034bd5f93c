/* Locks a function, for code that does not need the definition of dg_function. */
#ifndef DIMGUARD_JIT_FUNCTION_LOCK_H
#define DIMGUARD_JIT_FUNCTION_LOCK_H

#include <dimguard/function.h>

/* Takes the lock until the scratch arena is cleared. Raises if the function is NULL. */
void function_lock(dg_function *function);

#endif
