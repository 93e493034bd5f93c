/* What a proof says of a batch's rows and padding. */
#ifndef DIMGUARD_TOOLS_REPORT_BATCHES_H
#define DIMGUARD_TOOLS_REPORT_BATCHES_H

#include "tools/formats/json.h"
#include "tools/report/variant_rows.h"

void view_batches(view *into, const dg_proof *proof);
void put_batches(json_t *document, const dg_proof *proof);

#endif
