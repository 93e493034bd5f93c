/* Compiles graphs and holds their results against the interpreter's. */
#ifndef DIMGUARD_TESTS_CODEGEN_HARNESS_H
#define DIMGUARD_TESTS_CODEGEN_HARNESS_H

#include "base/dtype.h"
#include "codegen/codegen.h"
#include "ir/build.h"
#include "tests/support/testing.h"

#define SIZES(...) (&(dg_shape){(int)(sizeof((sym[]){__VA_ARGS__}) / sizeof(sym)), {__VA_ARGS__}})
#define VALUES(...) ((const int64_t[]){__VA_ARGS__})

/* Gives element number `pos` of input number `input` its value. */
typedef void (*input_filler)(rng *random, int input, dg_dtype dtype, int64_t place, void *element);

/* All of it lives in the scratch arena. */
typedef struct graph_test {
    codegen_context *context;
    sym_env *env;
    ir_graph *graph;
    ir_node_vec outputs;
    codegen_result compiled;
    const char *dump_dir;

    rng random;
    input_filler fill;
    double tolerance; /* For floats, relative to the larger of 1 and the expected value. */
    const char *label;
    bool runs_once;      /* graph_test_check leaves out the runs between fences. */
    bool has_one_thread; /* Kernels run only on the calling thread. */
} graph_test;

/* For the target; if that is NULL, for DIMGUARD_TEST_TARGET or else the host. What this machine
 * cannot run, the command in DIMGUARD_TEST_RUNNER does: see tests/emulated/exchange.h. */
codegen_context *graph_test_context(const char *target);

/* With a context of its own, unless one is given. */
graph_test *graph_test_new(codegen_context *context);

sym graph_test_dim(graph_test *test, const char *name, int64_t min, int64_t max);
void graph_test_output(graph_test *test, ir_node *node);

/* Small whole numbers. */
ir_node *graph_test_constant(graph_test *test, dg_dtype dtype, const dg_shape *sizes);

void graph_test_compile(graph_test *test);

/* Compiles, and returns the dumped file with that ending. */
const char *graph_test_listing(graph_test *test, const char *ending);

/* The kinds of the kernels launched, in order, such as "map matmul rows". */
const char *graph_test_launches(const graph_test *test);

/* On this machine, or in the runner, which takes every target with the architecture and the vectors
 * of DIMGUARD_TEST_TARGET. */
bool graph_test_can_run(const graph_test *test);

/* Runs the program once on given inputs. The outputs are the scratch arena's. */
rt_tensor *graph_test_run(const graph_test *test, const int64_t *sizes, const void *const *inputs);

/* Runs it on filled inputs with planned memory, and with every buffer against an unreadable page at
 * either end, on different numbers of threads. All runs must agree exactly, and match the
 * interpreter within the tolerance. */
void graph_test_check(graph_test *test, const int64_t *sizes);

/* For the seeds that DIMGUARD_SEEDS gives as FIRST:END, or else the usual ones. The sessions take
 * turns among the schedules of several targets. */
void graph_test_each_seed(int usual_count, void (*check)(codegen_context *context, int seed));

/* Whole numbers from -4 to 4, with which sums and products of floats are exact. The default. */
void fill_small(rng *random, int input, dg_dtype dtype, int64_t place, void *element);

/* Floats from -2 to 2. */
void fill_fractions(rng *random, int input, dg_dtype dtype, int64_t place, void *element);

/* The dtype's limits and special values, mixed with ordinary ones. */
void fill_extremes(rng *random, int input, dg_dtype dtype, int64_t place, void *element);

#endif
