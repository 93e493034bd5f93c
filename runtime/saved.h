/* Serialises the part of an artifact that running it needs. Each `serialize` function both writes
 * and reads. */
#ifndef DIMGUARD_RUNTIME_SAVED_H
#define DIMGUARD_RUNTIME_SAVED_H

#include <dimguard/model.h>

#include "base/archive.h"
#include "runtime/dispatch.h"

void rt_serialize_tensor_infos(archive *io, const dg_tensor_info *const **items, int *count);
void rt_serialize_model_info(archive *io, dg_model_info *info);

/* Also writes the programs of the routes. */
void rt_variant_selector_write(archive *io, const rt_variant_selector *selector);

/* `owner` is the archive's arena. The archive's memory must outlive it. */
const rt_variant_selector *rt_variant_selector_read(archive *io, arena *owner,
                                                    const dg_model_info *model);

/* The device of that name; for NULL, the first device of the kind that the code was compiled
 * for. */
int64_t rt_saved_device(const rt_variant_selector *selector, const char *name);

#endif
