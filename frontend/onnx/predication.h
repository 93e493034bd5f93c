/* Control flow on data, without jumps: a body runs whether or not it is chosen, and its results are
 * kept or dropped. That is right only for a body that cannot fail, so any other is refused. */
#ifndef DIMGUARD_FRONTEND_ONNX_PREDICATION_H
#define DIMGUARD_FRONTEND_ONNX_PREDICATION_H

#include "frontend/onnx/translate.h"

/* As onnx_replay_inner, for a graph that the data may not choose. Only while tracing. */
void replay_speculatively(const onnx_call *call, const onnx_graph *graph, dg_tensor *const *inputs,
                          dg_tensor **outputs);

/* `yes` where the bool scalar holds, else `no`. Sizes that differ become unbacked. */
dg_tensor *chosen_by(const onnx_call *call, dg_tensor *condition, dg_tensor *yes, dg_tensor *no);

#endif
