/* What a function has proven, guarded and compiled. Expressions use Python's syntax and the user's
 * dim names. A result may point into its function, so it lasts no longer than that does.
 *
 * Only the library allocates these structs, and may add fields at their ends; but you allocate
 * dg_stats and dg_dim_sizes, and a struct that is embedded in another never changes. */
#ifndef DIMGUARD_INSPECT_H
#define DIMGUARD_INSPECT_H

#include <dimguard/function.h>
#include <dimguard/marks.h>

typedef struct dg_guard_info {
    const char *expr;
    const char *where; /* The node, source line or input that caused it. */
    const char *why;   /* The op's rule, or the policy. */
    const char
        *implied_by; /* The conditions that imply a dropped guard or a redundant requirement. */
} dg_guard_info;

typedef struct dg_guard_list {
    int count;
    const dg_guard_info *const *items;
} dg_guard_list;

typedef struct dg_stage_seconds {
    double trace;
    double prove;
    double schedule; /* Fusing, scheduling and planning memory. */
    double llvm;
    double pack; /* Laying out the weights. */
    double total;
} dg_stage_seconds;

struct dg_variant_info {
    int id;
    int input_count;
    const dg_tensor_info *const *inputs; /* The checks of dtype, rank, fixed sizes and layout. */
    int output_count;
    const dg_tensor_info *const *outputs; /* Inferred; `dims` holds expressions. */

    dg_guard_list declarations; /* What the variant was proven under, checked on every call. */
    dg_guard_list guards;       /* Its conditions beyond those. Failing one is a miss. */
    dg_guard_list dropped;      /* Guards that the others imply. */
    dg_guard_list requirements; /* What ops need of undeclared dims. Failing one is an error. */
    dg_guard_list assertions;   /* Checks on sizes that depend on data. */
    dg_guard_list specialized;  /* Dims that a policy made dynamic and the model made constant. */

    const char *reason; /* The failed guard with its values; NULL if no miss caused the variant. */

    /* Upper bounds over all sizes that the variant accepts, or -1 where those are unbounded. */
    int64_t workspace_bytes;
    int64_t output_bytes;
    int64_t weight_bytes;

    int kernel_count; /* Distinct kernels. 0 in a proof, like the two fields below. */
    int launch_count;
    dg_stage_seconds seconds;
    bool is_from_cache;
};

/* A condition on data that the caller must meet at every size, such as token ids within the
 * vocabulary. */
typedef struct dg_data_rule {
    const char *input; /* NULL if the data is a custom op's result. */
    const char *rule;  /* In words: "indices from 0 to 511". */
    const char *where; /* The first node that checks it. */
} dg_data_rule;

typedef enum dg_state_kind {
    DG_STATE_SWAPPED = 0,     /* Double-buffered: each step writes all of it. */
    DG_STATE_GROWS = 1,       /* Each step writes only what it appends. */
    DG_STATE_OVERWRITTEN = 2, /* It has fixed sizes, and each step writes only what changes. */
    DG_STATE_UNCHANGED = 3,
} dg_state_kind;

/* How a session would store a state: an input, and the output that is its next value. */
typedef struct dg_state_info {
    const char *input;
    const char *output;
    dg_state_kind kind;
    int axis;      /* The axis that grows or is overwritten, or -1. */
    int64_t bytes; /* The most memory that a session needs for it, or -1 if unbounded. */
} dg_state_info;

/* Whether each row of each output follows from that row of the inputs alone. */
typedef struct dg_rows_info {
    const char *dim; /* The batch dim: the first dim that is an input's first axis. */
    bool are_independent;
    bool run_in_groups; /* A call runs a few rows at a time, which bounds its workspace. */
    const char *where;  /* If not independent: the node that mixes rows, and what it does. */
    const char *why;
} dg_rows_info;

/* A mask whose padding is proven not to reach the outputs at real positions. */
typedef struct dg_padding_info {
    const char *input;
    bool needs_declaring; /* Padded outputs are not 0, so skipping needs dg_options' `padding`. */
    bool is_skipped;
    int padding_value; /* What the mask holds at padded positions: 0 or 1. */
    int assumption_count;
    const char *const *assumptions; /* As text. A row that fails one is computed in full. */
} dg_padding_info;

typedef struct dg_proof {
    int variant_count;
    const dg_variant_info *const *variants;

    int rule_count;
    const dg_data_rule *const *rules;
    dg_guard_list limits;    /* On undeclared dims. Beyond one, some data fails at run time. */
    dg_guard_list sides;     /* What one side of a branch needs. `why` is "then" or "else". */
    dg_guard_list undecided; /* Checks on undeclared dims that no proof covers, as text. */

    /* Proven declarations of the sizes that work, as command-line arguments like dg_error's `fix`.
     * NULL if every dim is declared, or if no simple declaration describes those sizes. */
    int suggestion_count;
    const char *const *suggestion;
    bool suggestion_adds;        /* It adds to the existing declarations. */
    bool suggestion_is_complete; /* It excludes no size that works, except empty inputs. */

    /* The inputs and outputs that are paired by name (past and present), and any other pair that is
     * proven to change in place. */
    int state_count;
    const dg_state_info *const *states;

    const dg_rows_info *rows;       /* NULL if no input's first axis varies. */
    const dg_padding_info *padding; /* NULL if there is no such mask. */
} dg_proof;

/* Proves the declarations, without generating code or changing the function. It fails where
 * dg_prepare would, and also where calls could still run: on a check that it cannot decide, on an
 * output whose size the exporter hard-coded from its example, and on the ranges that a file's
 * exporter recorded. */
DG_API dg_status dg_prove(dg_function *function, dg_tensor *const *inputs, const dg_proof **out);

typedef struct dg_stats {
    size_t size; /* sizeof(dg_stats), set by the caller. */
    int variants;
    int compiles; /* Variants that did not come from the cache or an artifact. */
    int64_t calls;
    double compile_seconds;
    int64_t skipped_places; /* The padded positions that its calls did not compute. */
} dg_stats;

/* Counts its variants, compiles and calls so far. */
DG_API dg_status dg_function_stats(dg_function *function, dg_stats *out);

/* The variant with that id, from 0 to below dg_stats' `variants`. It is borrowed from the
 * function, until dg_refresh. */
DG_API const dg_variant_info *dg_function_variant(dg_function *function, int id);

typedef struct dg_call_info {
    int variant;
    bool compiled;      /* False if the variant existed, or came from the cache. */
    const char *reason; /* The failed guard with its values, or NULL. Borrowed from the function. */
    double compile_seconds;
} dg_call_info;

/* Describes this thread's latest dg_call that succeeded. Before any, its variant is -1. */
DG_API const dg_call_info *dg_last_call(void);

/* Sizes by dim name. */
typedef struct dg_dim_sizes {
    int count;
    const char *const *dims;
    const int64_t *sizes;
} dg_dim_sizes;

/* The dims of the inputs that the function has been called with or that its model describes,
 * declared ones first, with the sizes that `inputs` give them. If `inputs` is NULL the sizes are
 * -1. */
DG_API dg_status dg_function_dims(dg_function *function, dg_tensor *const *inputs,
                                  const dg_dim_sizes **out);

typedef struct dg_dim_bounds {
    int64_t min;
    int64_t max;  /* DG_UNBOUNDED if there is none. */
    int64_t step; /* 1 if there is none. */
    int size_count;
    const int64_t *sizes; /* For a set, ascending. */
} dg_dim_bounds;

/* One dim's declared bounds, ignoring its relations to others. An undeclared dim is from 0 up. */
DG_API dg_status dg_function_bounds(dg_function *function, const char *dim,
                                    const dg_dim_bounds **out);

/* DG_OK if the declarations allow the sizes, and otherwise a constraint violation. Declarations on
 * dims that are not listed are ignored. */
DG_API dg_status dg_function_admits(dg_function *function, const dg_dim_sizes *sizes);

/* The branches and requirements of a variant whose outcome follows from its declarations, and which
 * need no check at run time. Finding them traces the model again. */
DG_API dg_status dg_function_settled(dg_function *function, int variant, const dg_guard_list **out);

typedef struct dg_coverage {
    bool covered; /* Proven: some variant accepts every size that the declarations allow. */
    dg_dim_sizes
        missed; /* Otherwise the first size that none accepts; empty if the solver gave up. */
} dg_coverage;

/* Asks the solver whether the variants so far cover the declarations. */
DG_API dg_status dg_function_coverage(dg_function *function, const dg_coverage **out);

typedef struct dg_explanation {
    int variant;                /* The one that would serve the sizes, or -1. */
    const dg_guard_info *unmet; /* A requirement of that variant which they fail, or NULL. */
    int variant_count;
    const dg_guard_info *const *failed; /* For each variant its first failing check, or NULL. */
} dg_explanation;

/* Says which variant would serve the sizes, and why the others would not. It judges sizes alone,
 * as if dtypes and layouts were right. */
DG_API dg_status dg_function_explain(dg_function *function, const dg_dim_sizes *sizes,
                                     const dg_explanation **out);

typedef enum dg_listing {
    DG_LISTING_NONE = 0,
    DG_LISTING_GUARD_IR = 1,  /* The guard function as LLVM IR. */
    DG_LISTING_GUARD_ASM = 2, /* The same as assembly. */
    DG_LISTING_PROOFS = 3,    /* An SMT-LIB script in which every check-sat is unsat. */
} dg_listing;

/* The guard function or the proofs as text. */
DG_API dg_status dg_function_listing(dg_function *function, dg_listing listing, const char **out);

typedef struct dg_kernel_time {
    int variant;
    const char *kernel;
    int node_count;
    const char *const *nodes; /* The nodes or source lines that it computes. */
    int64_t calls;
    double seconds;
} dg_kernel_time;

typedef struct dg_profile {
    int count;
    const dg_kernel_time *const *launches; /* In the order in which each variant runs them. */
} dg_profile;

/* The time that each kernel has taken. It needs the `profile` option. */
DG_API dg_status dg_function_profile(dg_function *function, const dg_profile **out);

#endif
