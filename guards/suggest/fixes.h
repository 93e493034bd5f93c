/* Declarations to use instead of ones that fail. They are proposals: the caller proves them. */
#ifndef DIMGUARD_GUARDS_SUGGEST_FIXES_H
#define DIMGUARD_GUARDS_SUGGEST_FIXES_H

#include "guards/verdict/verdict.h"

typedef VEC(declarations) declarations_vec;

/* Those that keep the most sizes come first. In the scratch arena, like the next. */
declarations_vec fixes_for_verdict(const survey *subject, const verdict *failed);

/* The declarations, widened just enough to admit the space's example. */
declarations fix_to_admit_example(const space *dims);

/* The declarations, without those that the space's example fails. Their dims are free. */
declarations declarations_released_for_example(const space *dims);

#endif
