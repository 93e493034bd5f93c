/* Finds which input axes are tied: the graph aligns them element for element. Static sizes are
 * often equal by chance, and ties tell a length of 16 from 16 features. */
#ifndef DIMGUARD_IR_BATCH_TIES_H
#define DIMGUARD_IR_BATCH_TIES_H

#include "ir/graph.h"

typedef struct axis_ties {
    int *parents; /* A union-find forest, by input and then by axis. */
} axis_ties;

/* Finds the ties among input axes of that size. The result is in the scratch arena. */
axis_ties ties_find(const ir_graph *graph, sym size);

/* The axis's equivalence class, which all axes tied to it share. */
int ties_class(axis_ties ties, int input, int axis);

#endif
