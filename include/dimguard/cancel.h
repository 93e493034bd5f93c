/* Stopping a call, a proof, a compile or a load that is under way. */
#ifndef DIMGUARD_CANCEL_H
#define DIMGUARD_CANCEL_H

#include <dimguard/error.h>

/* Zero is the default of every field but `size`. */
typedef struct dg_cancellation {
    size_t size;            /* sizeof(dg_cancellation) */
    double timeout_seconds; /* Sets a deadline, that long from now. The default is none. */

    /* Returns whether to stop. It is polled on the working thread between small pieces of work, so
     * have it read an atomic flag that another thread or a signal handler sets. While the thread
     * compiles, calling or inspecting any function from here is an error. */
    bool (*is_requested)(void *user);
    void *user;

    /* For a slow `is_requested`: it is polled when a compile or a proof begins, and otherwise at
     * most once in this interval. */
    double interval_seconds;
} dg_cancellation;

/* Applies to all that this thread does in the library, until it is set again; NULL clears it. Once
 * the deadline has passed or `is_requested` has returned true, work fails with DG_ERROR_CANCELLED.
 * That changes no input, and the function stays usable. */
DG_API dg_status dg_set_cancellation(const dg_cancellation *cancellation);

#endif
