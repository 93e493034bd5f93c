/* Small models that several tests share. */
#ifndef DIMGUARD_TESTS_JIT_MODELS_H
#define DIMGUARD_TESTS_JIT_MODELS_H

#include <dimguard/dimguard.h>

dg_tensor *doubled(dg_tensor *x);
dg_tensor *rows_of_four(dg_tensor *x);
dg_tensor *last_piece_of_four(dg_tensor *x);

/* sin where the first size is 3, else cos. */
dg_tensor *branch_on_three(dg_tensor *x);
extern const char *const where_it_branches;

void added(dg_tensor *const *inputs, dg_tensor **outputs, void *user);
void joined(dg_tensor *const *inputs, dg_tensor **outputs, void *user);

#endif
