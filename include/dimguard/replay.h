/* A stream lists the sizes of a sequence of calls. Replaying one measures what each policy costs.
 * Only the library allocates these structs, except the options, and may add fields at their ends.
 * Results belong to the innermost scope. */
#ifndef DIMGUARD_REPLAY_H
#define DIMGUARD_REPLAY_H

#include <dimguard/inspect.h>

typedef struct dg_stream {
    int dim_count;
    const char *const *dims;
    int call_count;
    const int64_t *sizes; /* Row-major: for each call, a size for every dim. */
    const char *path;     /* The file that it came from, or NULL. */
    const int *rows;      /* With a path: each call's line in the file. */
    int skipped_count;    /* Calls in the file that were skipped as belonging to other models. */
    bool is_decoding;     /* It was generated as DG_STREAM_DECODER. */
} dg_stream;

/* A stream with copies of the names and of `call_count` rows of sizes. */
DG_API dg_status dg_stream_new(const char *const *dims, int dim_count, const int64_t *sizes,
                               int call_count, const dg_stream **out);

/* Reads the function's dims from a shapes file, CSV or JSON Lines. A dim that is declared to have
 * one size may be left out. */
DG_API dg_status dg_stream_load(dg_function *function, const char *path, const dg_stream **out);

/* Writes the stream as a CSV shapes file, atomically. */
DG_API dg_status dg_stream_save(const dg_stream *stream, const char *path);

typedef enum dg_stream_kind {
    DG_STREAM_UNIFORM = 0,
    DG_STREAM_LONG_TAIL = 1, /* Mostly small sizes, and a few large ones. */
    DG_STREAM_DECODER = 2,   /* A prompt, then one token a call on a growing cache. */
} dg_stream_kind;

/* Draws sizes that the function's declarations allow; every dim needs an upper bound. The same seed
 * gives the same stream on every machine. */
DG_API dg_status dg_stream_generate(dg_function *function, dg_stream_kind kind, int call_count,
                                    uint64_t seed, const dg_stream **out);

/* Zero is the default of every field but `size`. */
typedef struct dg_replay_options {
    size_t size;  /* sizeof(dg_replay_options) */
    bool compare; /* Also replay under each policy, with nothing declared. */

    /* Sets every input for a call of these sizes; the tensors may belong to the innermost scope.
     * Without it the model must describe its inputs: floats are then normal, and integers 1. */
    void (*make_inputs)(const dg_dim_sizes *sizes, dg_tensor **inputs, void *user);
    void (*on_progress)(const char *policy, int done, int total, void *user);
    void *user;

    /* The name of an input [rows, length], whose rows are then ones up to a random length, and
     * zeros after it. The default is the function's `padding`. It does not apply with
     * `make_inputs`. */
    const char *mask;
} dg_replay_options;

typedef struct dg_timed_call {
    int variant;
    bool compiled;
    const char *reason; /* The failed guard with its values, or NULL. */
    double compile_seconds;
    double seconds; /* With the compile. */
} dg_timed_call;

/* The calls that had the same sizes. */
typedef struct dg_shape_time {
    const int64_t *sizes;
    int calls;
    double median_seconds; /* Without compiles. */
} dg_shape_time;

typedef struct dg_replay_run {
    const char *policy; /* "declared", "static", "auto" or "dynamic". */

    /* Why a policy under comparison stopped, or NULL. The figures cover the calls before. */
    const dg_error *error;

    int call_count;
    const dg_timed_call *const *calls;
    int shape_count;
    const dg_shape_time *const *shapes; /* In the order in which they first appear. */

    int compiles;
    double compile_seconds; /* The time that calls stalled. */
    double total_seconds;
    double dispatch_seconds; /* The guard function alone, for a call. */
    double p50_seconds;      /* Percentiles of latency, with compiles. */
    double p90_seconds;
    double p99_seconds;
    double max_seconds;
    int64_t peak_bytes;        /* The process's resident memory; 0 where the system does not say. */
    const dg_profile *profile; /* NULL without the function's `profile` option. */

    /* With a generated mask, over all calls: its positions, those that are not padding, and those
     * that were not computed. */
    int64_t places;
    int64_t real_places;
    int64_t skipped_places;
} dg_replay_run;

typedef struct dg_replay {
    const dg_stream *stream;
    int run_count;
    const dg_replay_run *const *runs; /* "declared" is first. */
    dg_function *function;            /* As the "declared" run left it. The scope frees it. */

    /* Declarations that are proven to serve the whole stream without a recompile, as command-line
     * arguments, and the variants that they need. 0 variants means that none were found. */
    int suggestion_count;
    const char *const *suggestion;
    int suggestion_variants;

    /* The calls were a session's steps. That is so for a decoder's stream on generated inputs, if
     * the model's state has the usual names. */
    bool uses_session;
} dg_replay;

/* Calls the model with each of the stream's sizes, compiled under `declared`, which may be NULL
 * like `options`. Each run starts cold, and resets the process's peak memory. A call that the
 * declarations refuse is an error before anything runs, with the suggestion as its fix. */
DG_API dg_status dg_replay_stream(dg_model *model, const dg_options *declared,
                                  const dg_stream *stream, const dg_replay_options *options,
                                  const dg_replay **out);

/* Compiles what the stream's calls would, and runs none. The function's model must describe its
 * inputs. */
DG_API dg_status dg_prepare_stream(dg_function *function, const dg_stream *stream);

#endif
