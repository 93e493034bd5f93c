/* Ends the program with the library's message if a call fails. */
#ifndef RELEASED_CHECK_H
#define RELEASED_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if ((call) != DG_OK) {                                                                     \
            (void)fprintf(stderr, "%s: %s\n", #call, dg_last_error()->message);                    \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#endif
