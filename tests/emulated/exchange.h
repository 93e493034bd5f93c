/* Running a program on another kind of CPU. A test writes a request, and an emulator runs runner.c,
 * which is built for that CPU with the real runtime and writes the outputs. */
#ifndef DIMGUARD_TESTS_EMULATED_EXCHANGE_H
#define DIMGUARD_TESTS_EMULATED_EXCHANGE_H

#include "runtime/image.h"

/* A request is a program and then this. */
typedef struct exchanged_call {
    const int64_t *symbols;
    int symbol_count;
    file_bytes *inputs;
    int input_count;
} exchanged_call;

/* Each of these writes or reads. Outputs that are read lie in the archive's memory. */
void exchange_call(archive *io, exchanged_call *call);
void exchange_outputs(archive *io, rt_tensor *outputs, int count);

#endif
