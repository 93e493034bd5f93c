/* Formats variants as table rows, for the terminal and for HTML. */
#ifndef DIMGUARD_TOOLS_REPORT_VARIANT_ROWS_H
#define DIMGUARD_TOOLS_REPORT_VARIANT_ROWS_H

#include <dimguard/inspect.h>

#include "tools/formats/glossary.h"
#include "tools/formats/table.h"

/* A section of a report that is being built. The view_ functions add rows to it. */
typedef struct view {
    table rows;
    bool is_page;   /* For HTML, where a guard's cause gets a column of its own. */
    bool shows_all; /* No list is shortened. */
    glossary names;
} view;

/* Joins all the names, or only the first and the last of a long list. */
const char *format_names(const view *into, const string_vec *names);

/* A row whose text may hold long expressions, and rows that define their subexpressions. */
void view_sentence(view *into, const char *label, const char *words);

/* Each of these adds rows under the label, and none if the list is empty. */
void view_tensors(view *into, const char *label, const dg_tensor_info *const *tensors, int count);
void view_guards(view *into, const char *label, const dg_guard_list *guards);

/* Guards, requirements, assertions and dims that became constants. */
void view_conditions(view *into, const dg_variant_info *variant);

/* Everything about a compiled variant. What it shares with the previous one is not repeated. */
void view_variant(view *into, dg_function *function, int id);

/* A copy in scratch() whose dropped guards include the conditions that its declarations settle. */
const dg_variant_info *variant_with_settled(dg_function *function, int id);

/* "1 <= n <= 64, m % 4 == 0", or "" */
const char *format_conditions(const dg_guard_list *guards);

/* "NODE: RULE", or as much of it as is known. */
const char *format_cause(const dg_guard_info *guard);

/* A sentence on how many variants there are and whether they cover the declared sizes. */
const char *format_coverage(int variant_count, const dg_coverage *coverage);

#endif
