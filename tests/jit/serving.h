/* A model that many threads call, with its answers worked out beforehand. */
#ifndef DIMGUARD_TESTS_JIT_SERVING_H
#define DIMGUARD_TESTS_JIT_SERVING_H

#include <stdatomic.h>

#include "tests/jit/harness.h"

#define SERVED_SIZES 8

typedef struct service {
    dg_model *model;
    dg_function *function;
    dg_tensor *weight;
    dg_tensor *inputs[SERVED_SIZES];
    dg_tensor *answers[SERVED_SIZES];

    atomic_int traces;
    atomic_bool holds_traces; /* While it is set, a trace does not end. */
} service;

/* It takes one of three paths, by the remainder of its rows. All is the scratch arena's. */
service *service_new(const dg_options *options);

/* These use no CMocka, and so serve any thread or process. */
bool service_answers(service *served, int size);
bool service_is_right(const service *served, int size, const float *data);
void service_await_traces(const service *served, int count);

#endif
