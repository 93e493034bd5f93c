/* Self-contained HTML pages. They hold no script, and a policy forbids them to load anything. */
#ifndef DIMGUARD_TOOLS_REPORT_HTML_PAGE_H
#define DIMGUARD_TOOLS_REPORT_HTML_PAGE_H

#include <dimguard/replay.h>

#include "base/text.h"

/* In scratch(). These escape their arguments. */
text page_begin(const char *title, const char *subtitle);
void page_heading(text *page, const char *heading, const char *explanation);
const char *page_end(text *page);

/* The CSS class that sets `color` to the variant's. */
const char *variant_class(int variant);

/* The coverage and each variant's guards. */
void page_guards(text *page, dg_function *function);

/* Which variant serves which sizes, over two of the dims. `traffic` may be NULL. */
void page_size_map(text *page, dg_function *function, const dg_stream *traffic);

/* The latency of each call of the run, on a scale that fits all of the replay's runs. */
void page_timeline(text *page, const dg_replay *replay, const dg_replay_run *run);

#endif
