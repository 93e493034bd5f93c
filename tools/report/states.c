#include "tools/report/states.h"

#include "base/error.h"
#include "tools/formats/readable.h"

static const struct {
    const char *key;
    const char *words;
} kinds[] = {
    [DG_STATE_SWAPPED] = {"swapped", "swapped between two buffers"},
    [DG_STATE_GROWS] = {"grows", "grown in place"},
    [DG_STATE_OVERWRITTEN] = {"overwritten", "overwritten in place"},
    [DG_STATE_UNCHANGED] = {"unchanged", "kept as it is"},
};

static int64_t session_bytes(const dg_proof *proof)
{
    int64_t total = 0;
    for (int i = 0; i < proof->state_count; i++)
        if (proof->states[i]->bytes < 0 ||
            __builtin_add_overflow(total, proof->states[i]->bytes, &total))
            return -1;
    return total;
}

void view_states(view *into, const dg_proof *proof)
{
    const char *label = "state";
    bool *is_listed = ARENA_ARRAY(scratch(), bool, proof->state_count);
    for (int i = 0; i < proof->state_count; i++) {
        const dg_state_info *first = proof->states[i];
        string_vec names = {0};
        for (int k = i; !is_listed[i] && k < proof->state_count; k++) {
            if (proof->states[k]->kind == first->kind && proof->states[k]->axis == first->axis) {
                VEC_PUSH(scratch(), &names, proof->states[k]->input);
                is_listed[k] = k > i;
            }
        }
        if (names.count == 0)
            continue;
        TABLE_ROW(&into->rows, label, format("%s:", format_names(into, &names)));
        TABLE_ROW(&into->rows, NULL,
                  format("  %s%s", kinds[first->kind].words,
                         first->axis < 0 ? "" : format(" along axis %d", first->axis)));
        label = NULL;
    }
    if (proof->state_count > 0)
        TABLE_ROW(&into->rows, NULL,
                  format("a full session: %s", format_bytes(session_bytes(proof))));
}

void put_states(json_t *document, const dg_proof *proof)
{
    json_t *list = put_array(document, "state");
    for (int i = 0; i < proof->state_count; i++) {
        const dg_state_info *state = proof->states[i];
        json_t *object = put_object(list, NULL);
        put_string(object, "input", state->input);
        put_string(object, "output", state->output);
        put_string(object, "kind", kinds[state->kind].key);
        put_optional(object, "axis", state->axis);
        put_optional(object, "most_bytes", state->bytes);
    }
    put_optional(document, "session_bytes", session_bytes(proof));
}
