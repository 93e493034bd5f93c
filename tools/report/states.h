/* What a proof says of a session's state. */
#ifndef DIMGUARD_TOOLS_REPORT_STATES_H
#define DIMGUARD_TOOLS_REPORT_STATES_H

#include "tools/formats/json.h"
#include "tools/report/variant_rows.h"

void view_states(view *into, const dg_proof *proof);
void put_states(json_t *document, const dg_proof *proof);

#endif
