/* Sorts the checks that a path leaves to run time by what their outcome depends on. */
#ifndef DIMGUARD_GUARDS_RISKS_RISKS_H
#define DIMGUARD_GUARDS_RISKS_RISKS_H

#include "guards/assertions/witness.h"
#include "guards/survey/survey.h"

/* An assertion that is not proven to hold for all data. Its conditions are the space's. */
typedef struct risk {
    assertion assertion;
    assertion_sources sources;
    sym passable; /* Where this is false, all data that gets there fails. */
    sym limit;    /* Where this is false, some data may fail because of the sizes. */

    /* The limit is that of ordinary inputs, though others could fail at any size. So it counts only
     * where they are seen to fail. */
    bool is_ordinary;
    bool is_callers;   /* It asks something of the data at every size. */
    bool is_undecided; /* It depends on sizes in a way that neither bounds nor trials settle. */
} risk;

typedef VEC(risk) risk_vec;

typedef struct path_risks {
    survey *survey;
    const path *path;
    sym subspace; /* The declared sizes that take the path and meet its requirements. */
    risk_vec list;
    int64_t work; /* What trials may still compute. */
} path_risks;

/* In the scratch arena. */
path_risks *risks_of_path(survey *subject, const path *taken);

#endif
