/* Graphs for the GPU's own schedules, which tests both run and assemble. */
#ifndef DIMGUARD_TESTS_GPU_GRAPHS_H
#define DIMGUARD_TESTS_GPU_GRAPHS_H

#include "codegen/state.h"
#include "tests/codegen/layers.h"
#include "tests/gpu/gpu.h"

#define N(value) sym_const(value)

typedef struct product_case {
    dg_dtype dtype;
    int tile[2]; /* Zeros leave it to the sizes. */
    bool allows_tf32;
    bool is_left_turned; /* It lies as [depth, rows], and the next as [columns, depth]. */
    bool is_right_turned;
    int unit; /* Rows, depth and columns are this many times the three dims. */
    const char *target;
} product_case;

/* Compiled, like the next ones. Its epilogue adds a bias. */
graph_test *product_graph_test(product_case wanted);

typedef struct attention_case {
    dg_dtype dtype;
    int heads;
    int width;
    bool is_causal; /* The last query sees all keys. */
    bool allows_tf32;
    int window; /* Unless it is 0, a causal query sees only so many keys. */
    const char *target;
} attention_case;

/* Its dims are the queries and the keys. */
graph_test *attention_graph_test(attention_case wanted);

/* Attention and a sum over the tokens that the first input marks. Its dims are the rows and their
 * length. It is not yet compiled. */
graph_test *padded_graph_test(attention_case wanted);

/* A softmax, a norm, a scan and a sum of each row. Its dims are the rows and their length. */
graph_test *rows_graph_test(const char *target);

/* A sum, a maximum and a scan down the columns of two matrices. Its dims are their sizes. */
graph_test *columns_graph_test(void);

graph_test *library_graph_test(int64_t count);

/* The PTX of each of its kernels. */
string_vec kernels_of(const graph_test *test);

/* Checks it, and returns what one run took. On hardware nothing is counted. */
gpu_counts counted_check(graph_test *test, const int64_t *sizes);

#endif
