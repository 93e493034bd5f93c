/* Runs a model on the fake tensors that a signature describes, whenever the prover asks. */
#ifndef DIMGUARD_JIT_TRACING_TRACER_H
#define DIMGUARD_JIT_TRACING_TRACER_H

#include "guards/survey/tracing.h"
#include "jit/tracing/effects.h"

/* In the scratch arena. The options must outlive it. */
tracer tracer_of_model(const dg_model *model, const dg_options *options);

#endif
