/* Finds weights that have been packed already, by what they are computed from. */
#include "base/error.h"
#include "base/text.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/weights/frozen.h"
#include "codegen/weights/weights.h"

void weight_cache_clear(weight_cache *cache)
{
    arena_clear(&cache->arena);
    *cache = (weight_cache){0};
}

static void add_number(text *key, int64_t number)
{
    text_add_bytes(key, &number, sizeof number);
}

/* A convolution's filters may come from any op on constants. */
static void add_attributes(text *key, const ir_node *node)
{
    add_number(key, node->op);
    add_number(key, node->dtype);
    add_number(key, node->shape.rank);
    for (int axis = 0; axis < node->shape.rank; axis++)
        add_number(key, node->shape.sizes[axis].value);
    if (node->op == IR_CONSTANT)
        add_number(key, (intptr_t)node->constant.data);
    add_number(key, node->axis);
    add_number(key, node->combine);
    if (node->op == IR_REDUCE || node->op == IR_ARGSORT)
        add_number(key, node->op == IR_REDUCE ? node->axes : node->descending);
    for (int axis = 0; node->op == IR_PAD && axis < node->shape.rank; axis++)
        add_number(key, node->pad_before[axis].value);
    for (int axis = 0; node->op == IR_VIEW && axis < node->shape.rank; axis++) {
        add_number(key, node->view->axes[axis]);
        add_number(key, node->view->steps[axis].value);
    }
    for (int axis = 0; node->op == IR_VIEW && axis < node->operands[0]->shape.rank; axis++)
        add_number(key, node->view->starts[axis].value);
}

/* The same address for the frozen nodes of any graphs that compute the same from the same memory.
 * The cache keeps that memory alive, so that its address cannot come to mean something else. */
static const void *identify(weight_cache *cache, const ir_node *node)
{
    ir_node_vec steps = frozen_steps(node);
    map identities = {0};
    for (int i = 0; i < steps.count; i++) {
        const ir_node *step = steps.items[i];
        text key = {.owner = scratch()};
        add_attributes(&key, step);
        for (int k = 0; k < step->operand_count; k++)
            add_number(&key, (intptr_t)map_get_pointer(&identities, step->operands[k]));
        void **source = map_at(&cache->arena, &cache->sources, key.chars, key.length);
        if (!*source && step->op == IR_CONSTANT)
            *source = rt_buffer_defer(&cache->arena, rt_buffer_retain(step->constant.buffer));
        *map_at_pointer(scratch(), &identities, step) = (void *)source;
    }
    return map_get_pointer(&identities, node);
}

const resource *weights_request(weight_request *request, const fused_node *product)
{
    struct {
        fused_weights weights;
        const void *source;
        int64_t layout[4]; /* One source is packed in as many ways as it is used. */
    } key = {*product->weights, .source = identify(request->cache, product->weights->source)};
    key.weights.source = NULL;
    key.layout[0] = product->dtype;
    if (product->op == IR_CONVOLUTION) {
        direct_layout layout = direct_layout_of(request->target, product);
        key.layout[1] = layout.form.step;
        key.layout[2] = layout.form.is_depthwise;
        key.layout[3] = layout.panel_width;
    }
    weight_cache *cache = request->cache;
    void **entry = map_at(&cache->arena, &cache->packed, &key, sizeof key);
    if (!*entry)
        *entry = ARENA_NEW(&cache->arena, resource);
    resource *result = *entry;
    void **requested = map_at_pointer(scratch(), &request->requested, result);
    if (!result->buffer && !*requested) {
        *requested = ARENA_COPY(scratch(), packing, (&(packing){product, .result = result}), 1);
        VEC_PUSH(scratch(), &request->missing, *requested);
    }
    return result;
}
