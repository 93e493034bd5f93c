/* Generates the input tensors for each call of a stream of sizes. */
#ifndef DIMGUARD_TOOLS_REPLAY_FEEDER_H
#define DIMGUARD_TOOLS_REPLAY_FEEDER_H

#include <dimguard/replay.h>

#include "runtime/buffer.h"

typedef struct feeder {
    const dg_model_info *model;
    const dg_stream *stream;
    const dg_replay_options *options;
    rt_buffer **data; /* For each input, enough for the largest call so far. */
    int mask;         /* The padding mask, whose row lengths are random; or -1. */
} feeder;

/* Lasts as long as scratch(). Raises unless the stream has every dim of the model's inputs. */
feeder feeder_new(const dg_model *model, const dg_stream *stream, const dg_replay_options *options);

/* An array in scratch() of tensors in the innermost scope. */
dg_tensor **feeder_inputs(const feeder *feed, int call);

/* Adds that call's positions, with and without padding, to the run's totals. */
void feeder_count_positions(const feeder *feed, int call, dg_replay_run *run);

#endif
