/* The tables recorded from PyTorch, in tests/tables or the folder that DIMGUARD_TABLES names. */
#ifndef DIMGUARD_TESTS_SUPPORT_TABLES_H
#define DIMGUARD_TESTS_SUPPORT_TABLES_H

#include <jansson.h>

#include <dimguard/lists.h>

/* Calls `agrees` on each row, in a scope of its own. Prints the rows that it returns false for, and
 * fails if there are any, or no rows at all. */
void replay_table(const char *name, bool (*agrees)(json_t *row));

bool has_text(json_t *object, const char *key, const char *wanted);
int64_t int_at(json_t *object, const char *key, int64_t otherwise);
dg_shape list_at(json_t *object, const char *key);

#endif
