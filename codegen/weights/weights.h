/* Constant right operands and filters in the microkernels' panels, each packed once. */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H
#define DIMGUARD_CODEGEN_WEIGHTS_WEIGHTS_H

#include "base/text.h"
#include "codegen/formats/formats.h"
#include "codegen/host/host.h"

/* A zeroed one is empty. */
typedef struct weight_cache {
    arena arena;
    /* It has one node for all that compute the same from the same memory. It keeps that memory
     * alive, so that its address cannot come to mean something else. */
    ir_graph *sources;
    map packed;
    VEC(struct cached_weights *) entries; /* The values of `packed`. */
} weight_cache;

void weight_cache_clear(weight_cache *cache);

/* Adds references to all that the other one has packed. */
void weight_cache_share(weight_cache *cache, const weight_cache *other);

int64_t weights_packed_bytes(const packed_weights *weights);

/* Equal for weights that are packed alike from the same places in sources that `identify` does not
 * tell apart. In the scratch arena. */
text weights_key(const packed_weights *weights,
                 const void *(*identify)(const ir_node *source, void *context), void *context);

/* Weights that are yet to be packed. */
typedef struct packing {
    const packed_weights *weights;
    resource *result;

    /* weights_pack's own. */
    char *panels;
    const rt_tensor *source; /* If it has been computed ahead. */
    atomic_int bands_left;
} packing;

/* The weights that one compilation needs. Set `cache` to start one. */
typedef struct weight_request {
    weight_cache *cache;
    map requested;
    VEC(packing *) missing;
} weight_request;

/* The result is filled in by weights_pack, and lasts until the cache is cleared. */
const resource *weights_request(weight_request *request, const packed_weights *weights);

/* Gives a constant node's value in the scratch arena, or NULL to leave it to the interpreter. */
typedef const rt_tensor *(*weight_evaluator)(void *context, const ir_node *node);

void weights_pack(weight_request *request, int threads, weight_evaluator evaluate, void *context);

/* For the files of this folder. */

/* Writes the panels of those outputs, in every group. The first is a multiple of a panel's. */
void panels_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed);

/* The same for filters that are transformed for Winograd's tiles. */
void winograd_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                    int64_t end_output, char *packed);

/* The same for weights in blocks, whose codes are the source. */
void blocks_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                  int64_t end_output, char *packed);

#endif
