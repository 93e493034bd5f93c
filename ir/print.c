/* Prints a graph, one node per line. */
#include <string.h>

#include "base/text.h"
#include "ir/internal.h"
#include "runtime/custom/invoke.h"

const char *ir_op_name(ir_op op)
{
    static const char *const names[IR_OP_COUNT] = {
        [IR_INPUT] = "input",
        [IR_CONSTANT] = "constant",
        [IR_INTS] = "ints",
        [IR_IOTA] = "iota",
        [IR_CAST] = "cast",
        [IR_COPY] = "copy",
        [IR_NEG] = "neg",
        [IR_ABS] = "abs",
        [IR_NOT] = "not",
        [IR_SQRT] = "sqrt",
        [IR_EXP] = "exp",
        [IR_LOG] = "log",
        [IR_SIN] = "sin",
        [IR_COS] = "cos",
        [IR_TANH] = "tanh",
        [IR_ERF] = "erf",
        [IR_FLOOR] = "floor",
        [IR_CEIL] = "ceil",
        [IR_ROUND] = "round",
        [IR_ADD] = "add",
        [IR_SUB] = "sub",
        [IR_MUL] = "mul",
        [IR_DIV] = "div",
        [IR_REM] = "rem",
        [IR_FLOOR_DIV] = "floor_div",
        [IR_FLOOR_MOD] = "floor_mod",
        [IR_RANDOM] = "random",
        [IR_POW] = "pow",
        [IR_MIN] = "min",
        [IR_MAX] = "max",
        [IR_AND] = "and",
        [IR_OR] = "or",
        [IR_XOR] = "xor",
        [IR_EQ] = "eq",
        [IR_NE] = "ne",
        [IR_LT] = "lt",
        [IR_LE] = "le",
        [IR_SELECT] = "select",
        [IR_VIEW] = "view",
        [IR_RESHAPE] = "reshape",
        [IR_CONCAT] = "concat",
        [IR_PAD] = "pad",
        [IR_GATHER] = "gather",
        [IR_SCATTER] = "scatter",
        [IR_REDUCE] = "reduce",
        [IR_SCAN] = "scan",
        [IR_ARGSORT] = "argsort",
        [IR_MATMUL] = "matmul",
        [IR_CONVOLUTION] = "convolution",
        [IR_CHECK_INDEX] = "check_index",
        [IR_BIND] = "bind",
        [IR_CALL] = "call",
        [IR_REGION] = "region",
        [IR_APPEND] = "append",
        [IR_OVERWRITE] = "overwrite",
        [IR_RESULT] = "result",
    };
    return names[op];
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
    print_arguments(&out, call->attributes.arguments, call->attributes.argument_count);
    text_format(&out, ") -> %d", call->attributes.result_count);
    return text_string(&out);
}

static void print_view(text *out, const ir_node *node)
{
    text_add(out, " at [");
    for (int source = 0; source < node->operands[0]->shape.rank; source++) {
        text index = {.owner = scratch()};
        for (int axis = 0; axis < node->shape.rank; axis++) {
            if (node->view->axes[axis] != source)
                continue;
            text_separate(&index, " + ");
            text_format(&index, "i%d", axis);
            if (!sym_is(node->view->steps[axis], 1))
                text_format(&index, " * (%s)", sym_text(node->view->steps[axis]));
        }
        if (index.length == 0 || !sym_is(node->view->starts[source], 0)) {
            text_separate(&index, " + ");
            text_add(&index, sym_text(node->view->starts[source]));
        }
        text_format(out, "%s%s", source ? ", " : "", text_string(&index));
    }
    text_add(out, "]");
}

static void print_axes(text *out, const ir_node *node)
{
    ir_op op = node->op;
    for (int axis = 0; op == IR_REDUCE && axis < node->shape.rank; axis++) {
        if (node->axes >> axis & 1)
            text_format(out, " axis %d", axis);
    }
    if (op == IR_CONCAT || op == IR_GATHER || op == IR_SCATTER || op == IR_SCAN || op == IR_ARGSORT)
        text_format(out, " axis %d%s", node->axis,
                    op == IR_ARGSORT && node->descending ? " descending" : "");
}

static void print_attributes(text *out, const ir_node *node)
{
    ir_op op = node->op;
    if (op == IR_VIEW) {
        print_view(out, node);
        return;
    }
    if (op == IR_INPUT)
        text_format(out, " %d", node->input);
    if (op == IR_CONSTANT && sym_is(shape_numel(&node->shape), 1))
        text_format(out, " %.9g", element_load_float(node->dtype, node->constant.data));
    if (op == IR_REDUCE || op == IR_SCAN || op == IR_SCATTER)
        text_format(out, " by %s", ir_op_name(node->combine));
    print_axes(out, node);
    if (op == IR_MATMUL && node->may_quantize_left)
        text_add(out, " may round its left");
    if (op == IR_CALL)
        text_format(out, " %s", call_text(node->call));
    if (ir_producer(node))
        text_format(out, " number %d", node->result);
    if (ir_producer(node) && op == IR_BIND)
        text_format(out, " axis %d", node->axis);
    if (op == IR_BIND)
        text_format(out, " as %s", node->bind.symbol->name);
    sym_vec attributes = node_attributes(node);
    for (int i = 0; i < attributes.count; i++)
        text_format(out, "%s%s%s", i ? ", " : " (", sym_text(attributes.items[i]),
                    i + 1 == attributes.count ? ")" : "");
}

static void print_checks(text *out, const char *verb, const ir_check_vec *checks)
{
    for (int i = 0; i < checks->count; i++)
        text_format(out, "%s %s\n", verb, sym_text(checks->items[i].condition));
}

static void print_bodies(text *out, const ir_region *region)
{
    static const char *const sides[RT_MAX_BODIES] = {"then:\n", "else:\n"};
    for (int i = 0; i < rt_control_body_count(&region->attributes); i++) {
        text_add(out, region->attributes.is_loop ? "each iteration:\n" : sides[i]);
        for (const char *line = ir_graph_text(region->bodies[i]); *line;) {
            size_t length = strcspn(line, "\n") + 1;
            text_add(out, "    ");
            text_add_bytes(out, line, length);
            line += length;
        }
    }
}

const char *ir_graph_text(const ir_graph *graph)
{
    text out = {.owner = scratch()};
    print_checks(&out, "require", &graph->requirements);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        text_format(&out, "%%%d: %s%s = %s", id, dg_dtype_name(node->dtype),
                    shape_text(&node->shape), ir_op_name(node->op));
        for (int i = 0; i < node->operand_count; i++)
            text_format(&out, " %%%d", node->operands[i]->id);
        print_attributes(&out, node);
        if (node->where)
            text_format(&out, "  # %s", node->where);
        text_add(&out, "\n");
        if (node->op == IR_BIND)
            print_checks(&out, "assert", &node->bind.assertions);
        if (node->op == IR_REGION)
            print_bodies(&out, node->region);
    }
    text_add(&out, "return");
    for (int i = 0; i < graph->outputs.count; i++)
        text_format(&out, " %%%d", graph->outputs.items[i]->id);
    text_add(&out, "\n");
    return text_string(&out);
}
