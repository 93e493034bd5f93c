/* What all reports share: checking the format, and returning the document. */
#ifndef DIMGUARD_TOOLS_REPORT_DOCUMENT_H
#define DIMGUARD_TOOLS_REPORT_DOCUMENT_H

#include <dimguard/report.h>

dg_report_options report_options_read(const dg_report_options *given);

/* Whether it is JSON. Raises unless it is that or text. */
bool is_json_format(dg_format chosen);

/* Copies a finished document to the innermost scope. */
dg_status return_document(const char *document, const char **out);

#endif
