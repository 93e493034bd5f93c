/* The kinds of data that trials give a graph's inputs. */
#ifndef DIMGUARD_IR_ASSERTIONS_PATTERNS_H
#define DIMGUARD_IR_ASSERTIONS_PATTERNS_H

#include "ir/assertions/sources.h"

typedef enum ir_pattern_kind {
    PATTERN_CONSTANT,    /* All `first`. */
    PATTERN_RAMP,        /* 0, `first`, 2 * `first` and so on. */
    PATTERN_ALTERNATING, /* `first`, `rest`, `first`, `rest` and so on. */
    PATTERN_PREFIX,      /* `length` times `first`, and then `rest`. */
} ir_pattern_kind;

typedef struct ir_pattern {
    ir_pattern_kind kind;
    int64_t first;
    int64_t rest;
    int64_t length;
} ir_pattern;

/* By its place in row-major order. */
int64_t ir_pattern_element(const ir_pattern *pattern, int64_t place);

/* Such as "all 1", as an input of that dtype holds it. In the scratch arena. */
const char *ir_pattern_text(const ir_pattern *pattern, dg_dtype dtype);

/* Goes through ways to fill some inputs, the plainest first. */
typedef struct ir_pattern_mixer {
    VEC(ir_pattern) patterns;
    int_vec varied; /* The inputs. */
    int next;
} ir_pattern_mixer;

/* `dims` is indexed by symbol id. In the scratch arena. */
ir_pattern_mixer ir_mixer_new(const ir_sources *sources, int_vec varied, const int64_t *dims);

/* Sets the varied ones among `inputs`. False once there is no other way. */
bool ir_mixer_next(ir_pattern_mixer *mixer, ir_pattern *inputs);

#endif
