#include "ir/calls.h"

#include "base/text.h"
#include "ir/internal.h"
#include "runtime/custom/invoke.h"

static const shape no_elements = {.rank = 1};

static void bind_if_size(ir_node *maker, const ir_type *types, int count, const sym_symbol *symbol)
{
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < types[i].shape.rank; axis++) {
            if (!sym_same(types[i].shape.sizes[axis], symbol->self))
                continue;
            ir_node draft = {.op = IR_BIND, .dtype = DG_INT64, .shape = no_elements, .axis = axis};
            draft.operands = &maker;
            draft.operand_count = 1;
            draft.result = i;
            draft.bind.symbol = symbol;
            graph_add(maker->graph, &draft);
            return;
        }
    }
}

ir_node **ir_add_results(ir_node *maker, const ir_type *types, int count, int first_symbol)
{
    const sym_env *env = maker->graph->env;
    /* Oldest first: an assertion runs where its newest symbol is bound. */
    for (int id = first_symbol; id < sym_symbol_count(env); id++) {
        if (sym_symbol_at(env, id)->role == SYM_UNBACKED)
            bind_if_size(maker, types, count, sym_symbol_at(env, id));
    }
    ir_node **results = ARENA_ARRAY(scratch(), ir_node *, count);
    for (int i = 0; i < count; i++) {
        ir_node draft = {.op = IR_RESULT, .dtype = types[i].dtype, .shape = types[i].shape};
        draft.operands = &maker;
        draft.operand_count = 1;
        draft.result = i;
        results[i] = graph_add(maker->graph, &draft);
    }
    return results;
}

static bool is_pure(const ir_call *call)
{
    rt_leaf_vec leaves = rt_op_leaves(call->op, call->form.arguments, call->form.argument_count);
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.items[i].is_mutated)
            return false;
    }
    return call->form.result_count > 0 && !(call->op->info.tags & DG_TAG_NONDETERMINISTIC);
}

ir_node *ir_call_op(ir_graph *graph, const ir_call *call, ir_node *const *operands, int count)
{
    arena *owner = graph->arena;
    ir_call *kept = ARENA_COPY(owner, ir_call, call, 1);
    kept->form.where = arena_strdup(owner, current_where());
    kept->form.arguments =
        rt_arguments_copy(owner, call->form.arguments, call->form.argument_count);
    kept->integers.items = ARENA_COPY(owner, sym, call->integers.items, call->integers.count);
    ir_node draft = {.op = IR_CALL, .dtype = DG_BOOL, .shape = no_elements, .call = kept};
    draft.operands = (ir_node **)operands;
    draft.operand_count = count;
    draft.is_optional = is_pure(call);
    return graph_add(graph, &draft);
}

void ir_make_calls_optional(ir_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        graph->nodes.items[id]->is_optional |= graph->nodes.items[id]->op == IR_CALL;
}

static void print_quoted(text *out, const char *string)
{
    text_add(out, "\"");
    for (const char *next = string; *next; next++) {
        if (*next == '"' || *next == '\\' || (unsigned char)*next < ' ')
            text_format(out, "\\x%02x", (unsigned char)*next);
        else
            text_add_bytes(out, next, 1);
    }
    text_add(out, "\"");
}

static void print_arguments(text *out, const dg_kernel_arg *values, int64_t count)
{
    static const char *const names[] = {[DG_VALUE_NONE] = "None",
                                        [DG_VALUE_TENSOR] = "tensor",
                                        [DG_VALUE_INT] = "int",
                                        [DG_VALUE_BOOL] = "bool"};
    for (int64_t i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (values[i].kind == DG_VALUE_FLOAT) {
            text_format(out, "%.17g", values[i].real);
        } else if (values[i].kind == DG_VALUE_STRING) {
            print_quoted(out, values[i].string);
        } else if (values[i].kind == DG_VALUE_LIST) {
            text_add(out, "[");
            print_arguments(out, values[i].items, values[i].count);
            text_add(out, "]");
        } else {
            text_add(out, names[values[i].kind]);
        }
    }
}

const char *call_text(const ir_call *call)
{
    text out = {.owner = scratch()};
    text_format(&out, "%s(", call->op->info.qualified_name);
    print_arguments(&out, call->form.arguments, call->form.argument_count);
    text_format(&out, ") -> %d", call->form.result_count);
    return text_string(&out);
}
