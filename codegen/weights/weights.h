/* Packs constant right operands and filters into the microkernels' panels, each only once. */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H
#define DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H

#include "base/text.h"
#include "codegen/formats/formats.h"
#include "codegen/host/host.h"

/* All zeros is an empty cache. */
typedef struct weight_cache {
    arena arena;
    /* A graph of copies of the sources, in which equal computations on the same memory are one
     * node. It keeps that memory alive, so that its address is never reused for other data. */
    ir_graph *sources;
    map packed;
    VEC(struct cached_weights *) entries; /* The values of `packed`. */
} weight_cache;

void weight_cache_clear(weight_cache *cache);

/* Adds references to all the weights that `other` has packed. */
void weight_cache_share(weight_cache *cache, const weight_cache *other);

int64_t weights_packed_bytes(const packed_weights *weights);

/* A key that is equal for weights with the same layout, packed from the same positions of sources
 * for which `identify` returns the same. In the scratch arena. */
text weights_key(const packed_weights *weights,
                 const void *(*identify)(const ir_node *source, void *context), void *context);

/* Weights that are yet to be packed. */
typedef struct packing_job {
    const packed_weights *weights;
    resource *result;

    /* Private to weights_pack. */
    char *panels;
    const rt_tensor *source; /* If it has been computed ahead. */
    atomic_int bands_left;   /* The tasks, each a band of columns, that have yet to finish. */
} packing_job;

/* The weights that one compilation needs. Set `cache` to start one. */
typedef struct weight_request {
    weight_cache *cache;
    map requested;
    VEC(packing_job *) missing;
} weight_request;

/* The result is filled in by weights_pack, and lasts until the cache is cleared. */
const resource *weights_request(weight_request *request, const packed_weights *weights);

/* Gives a constant node's value in the scratch arena, or NULL to leave it to the interpreter. */
typedef const rt_tensor *(*weight_evaluator)(void *context, const ir_node *node);

void weights_pack(weight_request *request, int threads, weight_evaluator evaluate, void *context);

/* The rest is private to codegen/weights/. */

/* Writes the panels of those outputs, in every group. `first_output` must start a panel. */
void panels_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed);

/* As panels_write, for filters that are transformed for Winograd tiles. */
void winograd_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                    int64_t end_output, char *packed);

/* As panels_write, for block-quantised weights, whose codes are the source. */
void blocks_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed);

#endif
