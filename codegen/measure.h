/* Computes the memory that a variant takes, without compiling it. */
#ifndef DIMGUARD_CODEGEN_MEASURE_H
#define DIMGUARD_CODEGEN_MEASURE_H

#include "codegen/state.h"

/* A graph's work, and then that of all the bodies inside it. */
typedef VEC(const host_graph *) host_graph_vec;

codegen_memory measure_memory(const codegen_context *codegen, const host_graph_vec *all);

#endif
