/* IR_RANDOM in the loop IR. */
#ifndef DIMGUARD_CODEGEN_LOOP_THREEFRY_H
#define DIMGUARD_CODEGEN_LOOP_THREEFRY_H

#include "codegen/loop/loop.h"

/* All three are uint64. */
loop_value *loop_threefry(loop_function *fn, loop_value *key, loop_value *counter);

#endif
