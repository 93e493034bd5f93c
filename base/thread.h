/* Threads of the library's own. */
#ifndef DIMGUARD_BASE_THREAD_H
#define DIMGUARD_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* It blocks all signals, which are the host's to handle. False if the system allows no more. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
