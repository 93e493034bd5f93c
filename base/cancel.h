/* Where long work finds out that its thread's dg_cancellation wants it stopped. */
#ifndef DIMGUARD_BASE_CANCEL_H
#define DIMGUARD_BASE_CANCEL_H

#include <stdbool.h>

/* Raises DG_ERROR_CANCELLED if it is due. Any loop that can run for a good part of a second needs
 * one, and no CATCH may take that error for an answer. It costs a few nanoseconds. */
void cancel_point(void);

/* The same without raising. Once it is true, it stays so. */
bool cancel_is_due(void);

/* False if nothing can come due on this thread. */
bool cancel_is_possible(void);

/* Asks the user's callback, however recently it was asked. */
void cancel_ask_now(void);

/* Whether this thread is inside that callback. */
bool cancel_is_asking(void);

#endif
