/* The graph of pure primitives that every op decomposes into.
 *
 * A node is one logical array, with a dtype and symbolic sizes but no strides. Nothing broadcasts
 * or promotes implicitly: the operands of an elementwise node have its sizes, though perhaps as
 * different expressions that the environment's facts make equal. float16 and bfloat16 are only
 * moved, selected and cast. No primitive traps: each is defined for all values. */
#ifndef DIMGUARD_IR_GRAPH_H
#define DIMGUARD_IR_GRAPH_H

#include "base/map.h"
#include "ir/shape.h"
#include "runtime/abi.h"
#include "runtime/buffer.h"
#include "symbolic/env.h"

typedef enum ir_op {
    IR_INPUT,    /* Contiguous data given to each call. */
    IR_CONSTANT, /* Contiguous data of fixed sizes. */
    IR_INTS,     /* int64 of fixed sizes, whose elements are the syms in `ints`. */
    IR_IOTA,     /* int64, rank 1: 0, 1, 2, ... */

    /* Unary. Integers wrap. */
    IR_CAST, /* As element_convert in base/dtype.h. */
    IR_COPY, /* The identity. It keeps the views before and after it from merging. */
    IR_NEG,
    IR_ABS,
    IR_NOT,  /* Logical on bool, bitwise on integers. */
    IR_SQRT, /* From here to IR_ROUND: floats only. */
    IR_EXP,
    IR_LOG,
    IR_SIN,
    IR_COS,
    IR_TANH,
    IR_ERF,
    IR_FLOOR,
    IR_CEIL,
    IR_ROUND, /* Ties to even. */

    /* Binary, on one dtype. Bool takes only AND, OR, XOR, MIN, MAX and the comparisons. */
    IR_ADD,
    IR_SUB,
    IR_MUL,
    IR_DIV,       /* Integers truncate; x / 0 is 0, and the minimum / -1 wraps. */
    IR_REM,       /* Has the dividend's sign, as C's % and fmod. For integers, x % 0 is x. */
    IR_FLOOR_DIV, /* This and IR_FLOOR_MOD: integers only, as in base/integer.h. */
    IR_FLOOR_MOD,
    IR_RANDOM, /* key, counter: uint64 only. The bits of Threefry-2x32-20; see ir/threefry.h. */
    IR_POW,    /* As C's pow. For integers a negative exponent gives 0, except on 1 and -1. */
    IR_MIN,    /* This and IR_MAX give NaN if either operand is NaN. */
    IR_MAX,
    IR_AND, /* AND, OR and XOR take bool and integers. */
    IR_OR,
    IR_XOR,
    IR_EQ, /* The four comparisons give bool. */
    IR_NE,
    IR_LT,
    IR_LE,

    IR_SELECT, /* condition, yes, no */

    IR_VIEW,    /* See ir_view_map. */
    IR_RESHAPE, /* The same elements in row-major order. */
    IR_CONCAT,  /* Along `axis`. */
    IR_PAD,     /* source, fill (rank 0). Element i is source[i - pad_before], or else the fill. */

    /* source, index (int64). The result has the index's sizes; element i is the source's at i with
     * `axis` replaced by index[i]. On the other axes both have the same sizes. Indices are in
     * range, by proof or through an IR_CHECK_INDEX. */
    IR_GATHER,
    /* base, index, updates. The base with each updates[i] combined into the element that IR_GATHER
     * would read for i, in order along `axis`. `combine` is IR_SELECT to overwrite. */
    IR_SCATTER,

    /* base, values. The base with its slice along `axis` from `start` on replaced by the values.
     * Only rewrites create it, on the memory of an IR_APPEND. */
    IR_OVERWRITE,

    /* Reduces the axes in `axes`, which stay with size 1. `combine` is ADD, MUL, MIN or MAX, and an
     * empty reduction gives 0, 1, the highest value (inf) or the lowest. The order is
     * unspecified. */
    IR_REDUCE,
    IR_SCAN,    /* The inclusive running `combine` along `axis`. */
    IR_ARGSORT, /* int64. Stable along `axis`, also if `descending`. NaN is the largest value. */
    /* [..., m, k] and [..., k, n], with the same leading sizes. Not bool. It also takes the narrow
     * integers of IR_CONVOLUTION. */
    IR_MATMUL,
    /* windows [rows..., taps..., groups * inputs], filters [groups, taps..., inputs, outputs].
     * Gives [rows..., groups * outputs]: sums of products over the taps and a group's inputs. Not
     * bool. An int32 result may also come from int16 windows with int16 or int8 filters, or from
     * uint8 or int8 windows with int8 filters, which on some targets must be from -64 to 64. */
    IR_CONVOLUTION,

    /* Effects. Unless `is_optional` they run even if nothing uses them, and no later node runs
     * before them. */

    /* index (int64), which it returns. Fails with DG_ERROR_INDEX, naming the first offender in
     * row-major order, unless every element is in [wraps ? -limit : 0, limit). */
    IR_CHECK_INDEX,
    /* value (int64, rank 0), which it returns. Binds an unbacked symbol to the value, and then
     * checks `assertions`. Every node that mentions the symbol runs later. If the operand has
     * several results, the value is the size at `axis` of result number `result`, and the bind has
     * no elements. */
    IR_BIND,
    /* A call of a custom op, whose tensor arguments are the operands. It has no elements. Its
     * IR_RESULTs are the new value of each tensor that the op mutates, then what the op returns. */
    IR_CALL,
    /* A branch or a loop. rt_control in runtime/abi.h describes its operands and results. It has no
     * elements. */
    IR_REGION,
    /* producer (an IR_CALL or IR_REGION). Gives its result number `result`. It runs whenever its
     * operand does, and fails with DG_ERROR_FAKE_RULE unless the result has this dtype and these
     * sizes. */
    IR_RESULT,
    /* input. The memory of an output that extends the input along `axis`. Its size on that axis is
     * a new symbol, the memory's capacity. An IR_OVERWRITE or IR_SCATTER of it works in place. Only
     * rewrites create it; see rt_append. */
    IR_APPEND,

    IR_OP_COUNT,
} ir_op;

/* Element i of a view is the source's at j, where j[s] is starts[s] plus the sum of i[a] * steps[a]
 * over the view's axes a with axes[a] == s. An axis with axes[a] == -1 broadcasts. A step may be
 * negative, 0, or a condition, as for a dim that may or may not broadcast. Every j is in range. */
typedef struct ir_view_map {
    int axes[DG_MAX_RANK];
    sym steps[DG_MAX_RANK];
    sym starts[DG_MAX_RANK];
} ir_view_map;

/* A failure's message is "WHY: CONDITION is false at NAME=VALUE, ...". */
typedef struct ir_check {
    sym condition;
    const char *where;
    const char *why;
} ir_check;

typedef VEC(ir_check) ir_check_vec;

typedef struct ir_call {
    const dg_op *op;
    rt_op_call attributes;
    sym_vec integers; /* The ints and bools among the arguments, in order. */
} ir_call;

/* A branch or a loop. Each body is a finished graph in a nested environment (symbolic/nested.h),
 * except that a loop over rows, which only rewrites create, shares its graph's environment. */
typedef struct ir_region {
    rt_control attributes;
    struct ir_graph *bodies[RT_MAX_BODIES];
    sym_vec integers;
} ir_region;

typedef struct ir_append {
    rt_append attributes;
    dg_shape sizes; /* The sizes of the output. */
    sym first;      /* Only positions from `first` up to `end` along the axis are written. */
    sym end;
} ir_append;

/* A custom op that was traced, and the fake rule that was registered for it at the time. */
typedef struct ir_custom_op {
    const dg_op *op;
    const struct rt_callback *rule;
} ir_custom_op;

typedef VEC(ir_custom_op) ir_custom_op_vec;

/* What a node's elements depend on. Each level includes those before it. */
typedef enum ir_origin {
    IR_FROM_CONSTANTS,
    IR_FROM_SIZES,
    IR_FROM_ARGUMENTS, /* Integer and bool inputs, which may hold sizes, axes or flags. */
    IR_FROM_DATA,
} ir_origin;

typedef struct ir_node {
    struct ir_graph *graph;
    int id; /* Index in the graph's nodes. Operands come first. */
    ir_op op;
    dg_dtype dtype;
    dg_shape shape;
    ir_origin origin;
    int operand_count;
    struct ir_node **operands;
    const char *where; /* The model's node or source line. May be NULL. */
    bool is_optional;  /* An effect that runs only if it is used. */

    int axis;      /* CONCAT, GATHER, SCATTER, OVERWRITE, SCAN, ARGSORT, BIND, APPEND */
    int result;    /* RESULT, BIND */
    ir_op combine; /* SCATTER, REDUCE, SCAN */
    union {
        int input; /* INPUT: index in the graph's inputs. */
        struct {
            const void *data;  /* Need not be aligned. */
            rt_buffer *buffer; /* Keeps the data alive; the graph holds a reference. */
        } constant;
        const sym *ints;
        const ir_call *call;
        const ir_region *region;
        const ir_append *append;
        sym start; /* OVERWRITE */
        const ir_view_map *view;
        const sym *pad_before; /* For each axis, and not negative. */
        uint32_t axes;         /* REDUCE: a bit for each axis. */
        bool descending;
        /* MATMUL: the model allows the left operand to be quantised to int8, with a scale for each
         * row and block. The interpreter ignores this. */
        bool may_quantize_left;
        struct {
            sym limit;
            bool wraps;       /* Negative indices count from the end. */
            bool is_required; /* Requirements on sizes already rule out a failure. */
        } check;
        struct {
            const sym_symbol *symbol;
            ir_check_vec assertions; /* They fail with DG_ERROR_ASSERTION. */
            bool is_hidden;          /* Created by a rewrite, so error messages omit it. */
        } bind;
    };
} ir_node;

typedef VEC(ir_node *) ir_node_vec;

typedef struct ir_graph {
    arena *arena;
    sym_env *env;
    ir_node_vec nodes;
    ir_node_vec inputs;
    ir_node_vec outputs; /* May repeat, and may be inputs or constants. */
    ir_custom_op_vec custom_ops;

    /* Set by ir_graph_finish. */
    sym_symbol_vec parameters; /* The environment's backed and given symbols, by id. */
    ir_check_vec requirements; /* Checked in order, before any node runs. */
    bool is_body;              /* Whether this is the body of a region. */
    /* The number of trailing parameters that rewrites added. Error messages omit them. */
    int hidden_parameters;
    sym loop_rows; /* In the body of a loop over single rows: the loop's row count. Otherwise 0. */

    /* Set by a rewrite, if the caller may ask for only the last `count` positions of an output. */
    struct {
        const sym_symbol *count; /* NULL if there is no such output. */
        int output;              /* An index into `outputs`. */
        sym positions;           /* How many positions that output has in full. */
    } wanted;

    /* Private to the builder. */
    bool folds;
    map interned;
    map constant_values;
    map binders; /* From each unbacked symbol to its IR_BIND node. */
} ir_graph;

/* With `folds`, the builder folds small constants and shape arithmetic as it goes. Eager mode turns
 * folding off, so that it stays an independent reference. */
ir_graph *ir_graph_new(arena *owner, sym_env *env, bool folds);

/* Sets the outputs, prunes the graph as ir_graph_prune does, and turns the environment's
 * requirements and assertions into run-time checks. Inputs are never dropped. */
void ir_graph_finish(ir_graph *graph, ir_node *const *outputs, int count);

/* Starts an empty graph that will replace the finished graph `model`. Fill it with ir_copy, set its
 * outputs, and then call ir_graph_prune. */
ir_graph *ir_graph_like(arena *owner, const ir_graph *model);

/* Removes the nodes that no output or effect needs, and renumbers the rest. */
void ir_graph_prune(ir_graph *graph);

/* Raises DG_ERROR_INTERNAL if a node breaks the rules above. */
void ir_graph_verify(const ir_graph *graph);

/* In the scratch arena. */
const char *ir_graph_text(const ir_graph *graph);

const char *ir_op_name(ir_op op);

/* The error status for a failed requirement of the graph. */
static inline dg_status ir_requirement_kind(const ir_graph *graph)
{
    return graph->is_body ? DG_ERROR_ASSERTION : DG_ERROR_SHAPE;
}

static inline bool ir_is_elementwise(ir_op op)
{
    return op >= IR_CAST && op <= IR_SELECT;
}

static inline bool ir_is_binary(ir_op op)
{
    return op >= IR_ADD && op <= IR_LE;
}

static inline bool ir_is_comparison(ir_op op)
{
    return op >= IR_EQ && op <= IR_LE;
}

static inline bool ir_is_bitwise(ir_op op)
{
    return op == IR_NOT || op == IR_AND || op == IR_OR || op == IR_XOR;
}

static inline bool ir_needs_floats(ir_op op)
{
    return op >= IR_SQRT && op <= IR_ROUND;
}

static inline bool ir_is_effect(ir_op op)
{
    return op >= IR_CHECK_INDEX;
}

/* Whether the op's values are read through IR_RESULT nodes. */
static inline bool ir_has_results(ir_op op)
{
    return op == IR_CALL || op == IR_REGION;
}

/* The IR_CALL or IR_REGION that an IR_RESULT or IR_BIND reads, else NULL. */
static inline ir_node *ir_producer(const ir_node *node)
{
    return node->operand_count == 1 && ir_has_results(node->operands[0]->op) ? node->operands[0]
                                                                             : NULL;
}

static inline bool ir_is_row_loop(const ir_node *node)
{
    return node && node->op == IR_REGION && node->region->attributes.is_over_rows;
}

/* The IR_APPEND in whose memory the node lies, or NULL. */
static inline const ir_node *ir_append_under(const ir_node *node)
{
    while (node->op == IR_OVERWRITE || node->op == IR_SCATTER)
        node = node->operands[0];
    return node->op == IR_APPEND ? node : NULL;
}

#endif
