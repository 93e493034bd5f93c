/* Constant right operands and filters in the microkernels' panels, each packed once. */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H
#define DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H

#include "codegen/codegen.h"
#include "codegen/cpu/target.h"
#include "codegen/host/host.h"

/* A zeroed one is empty. */
typedef struct weight_cache {
    arena arena;
    map sources; /* Frozen nodes, by what they compute from which memory. */
    map packed;
} weight_cache;

void weight_cache_clear(weight_cache *cache);

int64_t weights_packed_bytes(const cpu_target *target, const fused_node *product);

/* Weights that are yet to be packed. */
typedef struct packing {
    const fused_node *product;
    resource *result;

    /* weights_pack's own. */
    char *panels;
    const rt_tensor *source; /* If it has been computed ahead. */
    atomic_int bands_left;
} packing;

/* The weights that one compilation needs. Set the first two fields to start one. */
typedef struct weight_request {
    weight_cache *cache;
    const cpu_target *target;
    map requested;
    VEC(packing *) missing;
} weight_request;

/* The result is filled in by weights_pack, and lasts until the cache is cleared. */
const resource *weights_request(weight_request *request, const fused_node *product);

void weights_pack(weight_request *request, codegen_session *session, int threads);

#endif
