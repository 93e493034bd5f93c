/* Appends steps to a host program. Each function returns the step that yields its value. */
#ifndef DIMGUARD_CODEGEN_HOST_STEPS_H
#define DIMGUARD_CODEGEN_HOST_STEPS_H

#include "base/map.h"
#include "runtime/abi.h"
#include "symbolic/sym.h"

/* Start one as `step_list steps = {.owner = arena}`. */
typedef struct step_list {
    arena *owner;
    VEC(rt_step) steps;
    int_vec operands;
    int max_operands;
    map known;
} step_list;

int step_add(step_list *list, rt_opcode opcode, int64_t immediate, const int *operands, int count);

/* A step without operands or effect, added only once. */
int step_leaf(step_list *list, rt_opcode opcode, int64_t immediate);

/* Says which step yields the symbol's value. */
void step_define(step_list *list, const sym_symbol *symbol, int step);

/* Evaluates the expression as it is written, relying on no range. */
int step_size(step_list *list, sym a);

#endif
