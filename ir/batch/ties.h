/* Which of the inputs' axes a graph lines up with each other, element for element. Fixed sizes are
 * often equal by chance, and this tells a length of 16 from 16 features. */
#ifndef DIMGUARD_IR_BATCH_TIES_H
#define DIMGUARD_IR_BATCH_TIES_H

#include "ir/graph.h"

typedef struct axis_ties {
    int *parents; /* A union-find forest, by input and then by axis. */
} axis_ties;

/* It follows only the axes of that size. In the scratch arena. */
axis_ties ties_find(const ir_graph *graph, sym size);

/* A number that is the same for all axes that are tied. */
int ties_class(axis_ties ties, int input, int axis);

#endif
