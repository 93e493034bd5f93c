/* Lines on standard error, for the topics that DIMGUARD_LOG lists, such as "guards,recompiles". */
#ifndef DIMGUARD_BASE_LOG_H
#define DIMGUARD_BASE_LOG_H

#include <stdbool.h>

typedef enum log_topic {
    LOG_GUARDS,
    LOG_RECOMPILES,
    LOG_SOLVER,
    LOG_CACHE,
} log_topic;

bool log_wants(log_topic topic);

/* Writes nothing unless the topic is wanted. Control characters are escaped. */
__attribute__((format(printf, 2, 3))) void log_line(log_topic topic, const char *format, ...);

#endif
