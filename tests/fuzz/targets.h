/* The parsers as fuzzers see them. */
#ifndef DIMGUARD_TESTS_FUZZ_TARGETS_H
#define DIMGUARD_TESTS_FUZZ_TARGETS_H

#include "base/error.h"
#include "base/file.h"
#include "base/vec.h"

typedef VEC(file_bytes) seed_vec;

typedef struct fuzz_target {
    const char *name;
    void (*add_seeds)(seed_vec *seeds); /* Valid inputs, in the scratch arena. */
    void (*parse)(file_bytes input, const char *folder);
} fuzz_target;

/* Ends with one that has no name. */
extern const fuzz_target fuzz_targets[];

/* DG_ERROR_INTERNAL is a finding, and any other status is fine. The folder is for its files. */
dg_status fuzz_run(const fuzz_target *target, file_bytes input, const char *folder);

#endif
