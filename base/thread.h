/* Starting the library's own threads, and locks that are released when an error unwinds. */
#ifndef DIMGUARD_BASE_THREAD_H
#define DIMGUARD_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

#include "base/arena.h"

/* The thread blocks all signals, leaving them to the application. False if it cannot be created. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The same, on these cores. With NULL, the thread inherits the caller's affinity. */
bool thread_start_on(const cpu_set_t *cores, pthread_t *thread, void *(*run)(void *),
                     void *argument);

/* Locks the mutex until the arena is cleared. */
void mutex_hold(arena *until, pthread_mutex_t *mutex);

#endif
