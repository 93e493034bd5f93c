#include "jit/compile/states.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/session/session.h"

static const rt_append *append_of(const codegen_memory *memory, int input)
{
    for (int i = 0; i < memory->appends.count; i++)
        if (memory->appends.items[i].input == input)
            return &memory->appends.items[i];
    return NULL;
}

/* An upper bound on the value's bytes. It is memoised in `bounds`, since all layers' caches have
 * the same size and one solver query serves them all. */
static int64_t max_value_bytes(map *bounds, const ir_node *value)
{
    sym bytes = sym_scale(shape_numel(&value->shape), (int64_t)dg_dtype_size(value->dtype));
    void **known = map_at(scratch(), bounds, &bytes, sizeof bytes);
    if (!*known)
        *known = ARENA_COPY(scratch(), int64_t, (int64_t[]){sym_upper_bound_of_sum(&bytes, 1)}, 1);
    return *(const int64_t *)*known;
}

/* Describes the state that an input and an output form. If the paths differ, the kind that comes
 * first in dg_state_kind wins. */
static dg_state_info describe_pair(const proof *proven, const codegen_memory *memories, map *bounds,
                                   int input, int output)
{
    static const dg_state_kind kinds[] = {[RT_GROWS] = DG_STATE_GROWS,
                                          [RT_OVERWRITES] = DG_STATE_OVERWRITTEN,
                                          [RT_UNCHANGED] = DG_STATE_UNCHANGED};
    dg_state_info state = {.kind = DG_STATE_UNCHANGED, .axis = -1};
    for (int id = 0; id < proven->paths.count; id++) {
        const rt_append *append = append_of(&memories[id], input);
        dg_state_kind kind =
            append && append->output == output ? kinds[append->kind] : DG_STATE_SWAPPED;
        if (kind < state.kind)
            state = (dg_state_info){.kind = kind,
                                    .axis = kind == DG_STATE_SWAPPED ? -1 : append->axis,
                                    .bytes = state.bytes};
        state.bytes =
            int_max(state.bytes,
                    max_value_bytes(bounds, proven->paths.items[id]->graph->outputs.items[output]));
    }
    int buffers = state.kind == DG_STATE_SWAPPED ? 2 : 1;
    state.bytes = state.bytes >= INT64_MAX / 2 ? -1 : buffers * state.bytes;
    return state;
}

void states_describe(arena *owner, const dg_model_info *model, const proof *proven,
                     const codegen_memory *memories, dg_proof *out)
{
    const int *paired_by_name = rt_kv_cache_pairs(&(rt_session_model){
        model->input_count, model->inputs, model->output_count, .outputs = model->outputs});
    VEC(const dg_state_info *) states = {0};
    map bounds = {0};
    /* With composite inputs, the graph's inputs are their parts and do not match the model's. */
    bool has_plain_inputs = proven->signature->spec_count == model->input_count;
    for (int input = 0; has_plain_inputs && input < model->input_count; input++) {
        const rt_append *append = append_of(&memories[0], input);
        int output = paired_by_name[input] < 0 && append && append->kind != RT_UNCHANGED
                         ? append->output
                         : paired_by_name[input];
        if (output < 0 || output >= model->output_count)
            continue;
        dg_state_info state = describe_pair(proven, memories, &bounds, input, output);
        state.input = model->inputs[input]->name;
        state.output = model->outputs[output]->name;
        VEC_PUSH(owner, &states, ARENA_COPY(owner, dg_state_info, &state, 1));
    }
    out->state_count = states.count;
    out->states = states.items;
}
