/* The ABI between compiler and runtime: the kernels' calling convention, and the host program. A
 * host program is plain data, with indices in place of pointers to code and weights.
 *
 * Saved artifacts depend on all of it, so no constant here may change its value or meaning. Enums
 * grow only at their ends, and any addition that an older runtime would not understand must
 * increase ARCHIVE_VERSION. */
#ifndef DIMGUARD_RUNTIME_ABI_H
#define DIMGUARD_RUNTIME_ABI_H

#include <dimguard/custom.h>

/* The one function that a compiled object defines. */
#define RT_ENTRY_NAME "entry"

/* Runs one task of a launch. Tasks run in any order, on any thread. An argument is a size or an
 * address. `scratch` is aligned, and private to the thread for the whole launch. */
typedef void (*rt_kernel_fn)(const int64_t *arguments, int64_t task, void *scratch);

/* This many bytes at the start of the scratch are zero when a launch starts. A task can record
 * there what the rest of the scratch holds, so that the thread's next task can reuse it. */
#define RT_SCRATCH_HEADER_BYTES 64

/* The index of the one 64-bit word of that header that need not be zero: on a CPU it may hold a
 * cancellation callback, `void (*)(void *scratch)`. A long task calls it periodically, and returns
 * if the next word is then not 0. Tasks keep their own records in the words before these two. */
#define RT_CHECKPOINT_WORD 6

/* On a GPU a task is a thread block, and a kernel's parameters are: the arguments as one array, the
 * task number of the launch's first block, the scratch of all blocks, and the scratch bytes per
 * block. Scratch that is small enough is in dynamic shared memory instead, and its address is
 * NULL. */
#define RT_GPU_THREADS 128
#define RT_GPU_ALIGNMENT 16 /* Of every buffer. */
#define RT_GPU_SHARED_SCRATCH_BYTES (48 << 10)
#define RT_GPU_SCRATCH_BYTES (64 << 20) /* Blocks that need more in total run in batches. */
#define RT_GPU_MAX_ARGUMENTS 509        /* The parameters may fill 4 KiB. */

/* From format 3 on, a kernel's PTX has a line that gives its threads per block, the dynamic shared
 * memory that it needs in place of scratch, and whether it uses partial results. Such a kernel has
 * two more parameters. The first is NULL or the address of a 64-bit failure flag: the kernel does
 * nothing if a failed index check has set it. The second is the address of the partial results,
 * which one launch leaves for the next. */
#define RT_GPU_NEEDS_START "// dimguard: "
#define RT_GPU_NEEDS RT_GPU_NEEDS_START "threads %d, shared %d, partials %d"
#define RT_GPU_PARTIAL_BYTES (8 << 20)

/* The host program's instructions, in SSA form: each step yields a 64-bit value, and its operands
 * are indices of earlier steps. Each opcode's comment starts with its operands, if it has any. */
typedef enum rt_opcode {
    RT_NUMBER,    /* `immediate` itself. */
    RT_PARAMETER, /* The call's symbol number `immediate`. */
    RT_INPUT,     /* The address of the call's input number `immediate`. */
    RT_RESOURCE,  /* The address of the code or data that is resource number `immediate`. */

    /* On two operands, as in base/integer.h. Overflow fails the call. */
    RT_ADD,
    RT_MUL,
    RT_DIV,
    RT_MOD,
    RT_MIN,
    RT_MAX,
    RT_EQ,
    RT_NE,
    RT_GE,

    RT_CHECK,       /* condition. Fails as check number `immediate` if it is 0. */
    RT_CHECK_INDEX, /* address, count, lowest, limit. As RT_CHECK, if an int64 is outside. */
    RT_READ,        /* address. Loads an int64. */

    RT_SEGMENT,     /* bytes. The address of workspace segment number `immediate`. */
    RT_SUBALLOCATE, /* segment, offset, bytes. The address of a buffer in it. */
    RT_OUTPUT, /* dtype, sizes... Allocates output number `immediate`, and yields its address. */
    RT_LAUNCH, /* code, tasks, scratch bytes, arguments... Launch number `immediate`. */

    /* Each tensor's address and sizes, then the integers. Makes op call number `immediate`, and
     * yields its rt_results.  */
    RT_CALL,
    /* Each tensor's dtype, rank, address and sizes, then the integers. Runs branch or loop number
     * `immediate`, and yields its rt_results. */
    RT_CONTROL,
    RT_RESULT_SIZE, /* results, axis. The size on that axis of result `immediate`. */
    RT_RESULT,  /* results, dtype, sizes... Checks result `immediate`, and yields its address. */
    RT_RELEASE, /* results. Frees their memory. */

    /* input's address, its length, first, end, dtype, sizes... Gives append number `immediate` an
     * output of those sizes that starts with the input, and yields its address. Kernels then write
     * only from `first` up to `end` along the axis. */
    RT_APPEND,
    RT_CAPACITY, /* Yields the capacity, along its axis, of the last RT_APPEND's memory. */
    /* position count. Yields how many trailing positions of output number `immediate` the caller
     * wants: all, or at most one for dg_session_run_last. */
    RT_WANTED,

    /* The integers of rt_row_loop, the body's symbols, each input's address, and then each
     * result's. Runs the loop over rows that is control number `immediate`. */
    RT_ROWS,
} rt_opcode;

typedef struct rt_step {
    rt_opcode opcode;
    int operand_count;
    int first_operand; /* Index into the host program's `operands`. */
    int64_t immediate;
} rt_step;

typedef struct rt_check {
    dg_status kind;
    const char *where;
    const char *message; /* Printed before the `symbols`' values. NULL for RT_CHECK_INDEX. */
    int symbol_count;
    const int *symbols; /* Indices into the host program's `symbols`. */
} rt_check;

/* A named size, for error messages, and the step that yields its value. */
typedef struct rt_symbol {
    const char *name;
    int step;
} rt_symbol;

/* For profiles: the name of a launch's kernel, and those of the nodes that it computes. */
typedef struct rt_launch {
    const char *kernel;
    int node_count;
    const char *const *nodes;
} rt_launch;

/* The static part of one call site of a custom op. */
typedef struct rt_op_call {
    const char *schema; /* The full schema, with the name. */
    const char *where;
    int argument_count;
    const dg_kernel_arg
        *arguments;   /* Without the values of integers, and tensors' sizes and data. */
    int result_count; /* Includes one for each mutated tensor. Those come first. */
} rt_op_call;

/* A branch or a loop. Its first integer is the branch's condition, or the loop's maximum trip
 * count. Its bodies are programs, whose symbols start with the remaining integers.
 *
 * A branch's operands are the inputs of its first body, and from `else_operand` on those of its
 * second.
 *
 * A loop's results are the `collected_count` values that it collects, and then its state. Its
 * operands are the values of those results after zero iterations, and then the body's other inputs.
 * The body takes the state first, and returns the values to collect, the next state, and if
 * `may_stop` whether to continue. Its last symbols are the iteration number and the `varying`
 * sizes. */
typedef struct rt_control {
    const char *where;
    bool is_loop;
    bool may_stop;
    int operand_count;
    int result_count;
    union {                  /* An artifact saves these as one number. */
        int else_operand;    /* Of a branch. */
        int collected_count; /* Of a loop. */
        int skips_padding;   /* Of a loop over rows. */
    };
    int varying_count;
    /* The sizes that vary by iteration, each as a state tensor's index * DG_MAX_RANK + axis. */
    const int *varying;
    bool is_over_rows; /* A loop over rows, which RT_ROWS runs. */
} rt_control;

/* Where that body's inputs start among the operands. */
static inline int rt_control_first_operand(const rt_control *control, int body)
{
    if (control->is_loop)
        return control->collected_count;
    return body == 0 ? 0 : control->else_operand;
}

/* A loop over rows runs its body on successive groups of adjacent rows. Each result is the
 * concatenation of the body's outputs. If the control `skips_padding`, its first input is
 * int64[rows, 2]: the first position that each row needs, and how many. Otherwise a row counts as
 * one position. */
typedef enum rt_row_loop {
    RT_ROWS_FIRST,
    RT_ROWS_COUNT,
    RT_ROWS_BUDGET, /* The target positions per group. With 0, each row is a group. */
    RT_ROWS_LENGTH, /* The positions in a padded row. */
    RT_ROWS_INTEGERS,
} rt_row_loop;

/* The last symbols of a row loop's body, which the loop fills in for each group. */
typedef enum rt_row_group {
    RT_GROUP_FIRST_ROW,
    RT_GROUP_ROWS,
    RT_GROUP_EARLIER_POSITIONS, /* The total positions of earlier groups. */
    RT_GROUP_POSITIONS,
    RT_GROUP_FIRST_POSITION, /* Of its first row. */
    RT_GROUP_SYMBOLS,
} rt_row_group;

/* On a GPU, a loop whose budget is 0 launches each of its body's kernels once for all rows. These
 * are then the kernel's arguments. Each row has a record in a table: its number of tasks, and then
 * its own arguments. */
enum {
    RT_GPU_ROW_TABLE, /* The address of the records. */
    RT_GPU_ROW_WORDS, /* The length of a record, in 64-bit words. */
    RT_GPU_ROW_TASKS, /* Launched per row. Those beyond the record's count do nothing. */
    RT_GPU_ROW_ARGUMENTS
};

/* RT_ROWS_BUDGET is for this many CPU threads, and is scaled by rt_budget_factor for more. */
#define RT_BUDGET_THREADS 4

#define RT_MAX_BODIES 2

static inline int rt_control_body_count(const rt_control *control)
{
    return control->is_loop ? 1 : RT_MAX_BODIES;
}

typedef enum rt_append_kind {
    RT_GROWS,      /* The output is longer than the input, or may be. */
    RT_OVERWRITES, /* It has the input's sizes. */
    RT_UNCHANGED,  /* The output is the input, unchanged. */
} rt_append_kind;

/* An output that is proven to equal an input except in a range of one axis, such as a KV cache. A
 * session keeps both in the same memory. */
typedef struct rt_append {
    rt_append_kind kind;
    int input;
    int output;
    int axis;
    int64_t max_length; /* The output's maximum size along the axis, or -1 if unbounded. */
    int64_t fixed_sizes[DG_MAX_RANK]; /* The output's, with -1 for one that varies. */
} rt_append;

typedef enum rt_resource_kind {
    RT_DATA,
    RT_HOST_CODE, /* An object file, for runtime/loader.h. */
    RT_GPU_CODE,  /* PTX text, with the zero that ends it. */
} rt_resource_kind;

/* The bytes that a resource is loaded from, which are what an artifact stores. */
typedef struct rt_resource {
    rt_resource_kind kind;
    const void *source;
    size_t bytes;
} rt_resource;

typedef struct rt_host_program {
    const char *cpu_needs; /* Required CPU features, as in runtime/cpu.h. */
    int gpu_architecture;  /* Such as 90 for sm_90; 0 if its kernels run on the CPU. */
    int step_count;
    const rt_step *steps;
    const int *operands;
    int max_operands; /* The maximum over all steps. */
    int check_count;
    const rt_check *checks;
    int symbol_count;
    const rt_symbol *symbols; /* In the order of their steps. */
    int launch_count;
    const rt_launch *launches;
    int output_count;
    int segment_count;
    int resource_count;
    const rt_resource *resources;
    int op_call_count;
    const rt_op_call *op_calls;
    int control_count;
    const rt_control *controls;
    int append_count;
    const rt_append *appends;
} rt_host_program;

#endif
