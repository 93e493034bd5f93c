/* Cooperative cancellation: long work polls its thread's dg_cancellation here. */
#ifndef DIMGUARD_BASE_CANCEL_H
#define DIMGUARD_BASE_CANCEL_H

#include <stdbool.h>

/* Raises DG_ERROR_CANCELLED if the work has been cancelled. Any loop that can run for a good part
 * of a second needs one, and no CATCH may swallow that error. It costs a few nanoseconds. */
void cancel_point(void);

/* The same without raising. Once it is true, it stays so. */
bool cancel_is_due(void);

/* Whether this thread has set a dg_cancellation. */
bool cancel_is_possible(void);

/* Polls the user's callback now, even if `interval_seconds` has not passed. */
void cancel_poll_now(void);

/* Whether this thread is inside that callback. */
bool cancel_is_in_callback(void);

#endif
