/* In-place and out= forms. Each calls the functional op that its `traits` name, and then writes the
 * result. */
#ifndef DIMGUARD_FRONTEND_OPS_MUTATION_FORMS_H
#define DIMGUARD_FRONTEND_OPS_MUTATION_FORMS_H

#include "frontend/dispatch/op.h"

void compose_in_place(const op_call *call, dg_tensor **results);
void compose_out(const op_call *call, dg_tensor **results);

/* Defines the descriptor <op>_in_place. `others` are the parameters after the first, each preceded
 * by a comma. */
#define IN_PLACE_FORM(space, op, overload, others)                                                 \
    static const op_def op##_in_place = {                                                          \
        .name = #space "::" #op "_" overload,                                                      \
        .signature = "(Tensor(a!) self" others ") -> Tensor(a!)",                                  \
        .traits = #space "::" #op overload,                                                        \
        .compose = compose_in_place,                                                               \
        .writes = 1,                                                                               \
    };

/* Defines the descriptor <op>_out, for an op with these `count` parameters. */
#define OUT_FORM(space, op, overload, parameters, count)                                           \
    static const op_def op##_out = {                                                               \
        .name = #space "::" #op ".out",                                                            \
        .signature = "(" parameters ", *, Tensor(a!) out) -> Tensor(a!)",                          \
        .traits = #space "::" #op overload,                                                        \
        .compose = compose_out,                                                                    \
        .writes = 1U << (count),                                                                   \
        .has_out = true,                                                                           \
    };

#endif
