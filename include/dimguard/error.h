/* Errors. The library never exits, aborts or prints because of its input. */
#ifndef DIMGUARD_ERROR_H
#define DIMGUARD_ERROR_H

#include <dimguard/core.h>

typedef enum dg_status {
    DG_OK = 0,

    /* Bounds, sizes and inputs. */
    DG_ERROR_CONSTRAINT_VIOLATION = 1, /* A declared size fails, or a call is out of bounds. */
    DG_ERROR_UNPROVEN = 2,             /* The solver could not decide. */
    DG_ERROR_SHAPE = 3,                /* Sizes or ranks that an op or the model does not accept. */
    DG_ERROR_DTYPE = 4,                /* The same for a dtype. */
    DG_ERROR_INDEX = 5,                /* An index value outside its table. */
    DG_ERROR_ASSERTION = 6,            /* A check on data failed at run time. */
    DG_ERROR_DATA_DEPENDENT = 7,       /* Tracing needed a run-time value. */
    DG_ERROR_RECOMPILE = 8,            /* A guard failed and recompiling is turned off. */
    DG_ERROR_INPUT = 9,                /* An input is missing, or is not one of the model's. */
    DG_ERROR_OVERLAP = 10,             /* A written tensor overlaps itself or another. */

    /* Wrong use. */
    DG_ERROR_ARGUMENT = 11,      /* A function or the command was called wrongly. */
    DG_ERROR_DECLARATION = 12,   /* A mark, dim or assumption is malformed or impossible. */
    DG_ERROR_MARK_IN_TRACE = 13, /* A dim was marked inside a model. */
    DG_ERROR_FROZEN = 14,        /* A frozen tensor was to change, or to require grad. */

    /* Files. */
    DG_ERROR_UNREADABLE = 15,  /* A file cannot be opened or read. */
    DG_ERROR_DAMAGED = 16,     /* A file is cut short or not in its format. */
    DG_ERROR_UNSUPPORTED = 17, /* Valid, but beyond what dimguard does. */
    DG_ERROR_UNWRITABLE = 18,  /* A file cannot be written. */

    /* Limits and resources. */
    DG_ERROR_VARIANT_LIMIT = 19, /* No variant serves the call, and no more may be made. */
    DG_ERROR_OVERFLOW = 20,      /* A size does not fit 64 bits. */
    DG_ERROR_LIMIT = 21,         /* Another limit, which the message names. */
    DG_ERROR_MEMORY = 22,        /* An allocation failed. */
    DG_ERROR_DEVICE = 23,        /* The GPU or CPU is missing, unsuitable or failed. */
    DG_ERROR_INTERNAL = 24,      /* A fault in dimguard, caught by its own checks. */

    /* Fake tensors. */
    DG_ERROR_NO_DATA = 25,           /* The data of a fake tensor was asked for. */
    DG_ERROR_REAL_IN_FAKE_MODE = 26, /* An op got a real tensor under `refuse_real`. */
    DG_ERROR_FOREIGN_FAKE = 27,      /* A fake tensor or size left its environment. */
    DG_ERROR_CROSS_CHECK = 28,       /* An op's fake and real results differ. */

    /* Inference mode. */
    DG_ERROR_NEEDS_INFERENCE_MODE = 29,  /* Outside it, an inference tensor's write or view. */
    DG_ERROR_INFERENCE_MIXED = 30,       /* Outside it, inference and normal tensors mixed. */
    DG_ERROR_NO_VERSION = 31,            /* An inference tensor has no version counter. */
    DG_ERROR_INFERENCE_VIEW_UPDATE = 32, /* A recorded write to a view made in the mode. */
    DG_ERROR_INFERENCE_VIEW_STALE = 33,  /* The base of such a view has changed. */

    /* Autograd. */
    DG_ERROR_NO_GRAD_VIEW_UPDATE = 34, /* A recorded write to a view made with grad off. */
    DG_ERROR_NO_GRAD_VIEW_STALE = 35,  /* The base of such a view has changed. */
    DG_ERROR_LEAF_UPDATE = 36,         /* A write to a leaf that requires grad. */
    DG_ERROR_OUT_REQUIRES_GRAD = 37,   /* An out= form got a tensor that requires grad. */
    DG_ERROR_SAVED_CHANGED = 38,       /* A tensor saved for backward has changed. */
    DG_ERROR_NO_GRADIENT = 39,         /* The gradient does not exist. */

    /* Custom ops, and calls by name. */
    DG_ERROR_SCHEMA = 40,              /* A schema is malformed, or does not suit the op. */
    DG_ERROR_OP_NAME = 41,             /* A name lacks a namespace, or has a reserved one. */
    DG_ERROR_OP_DEFINED = 42,          /* An op of that name exists already. */
    DG_ERROR_MUTATES_ARGS = 43,        /* `mutates_args` disagrees with the schema. */
    DG_ERROR_UNKNOWN_OP = 44,          /* No op has that name, or that name and schema. */
    DG_ERROR_OP_ARGUMENTS = 45,        /* A call's arguments do not match the schema. */
    DG_ERROR_REGISTERED = 46,          /* The op has that kernel or rule already. */
    DG_ERROR_NO_KERNEL = 47,           /* The op has no kernel for the device. */
    DG_ERROR_NO_FAKE_RULE = 48,        /* The op was traced, and has no fake rule. */
    DG_ERROR_KERNEL = 49,              /* A kernel failed, or gave the wrong results. */
    DG_ERROR_FAKE_RULE = 50,           /* A fake rule mispredicted the results. */
    DG_ERROR_UNDECLARED_MUTATION = 51, /* A kernel changed a read-only argument. */
    DG_ERROR_UNDECLARED_ALIAS = 52,    /* A result has an alias that the schema omits. */
    DG_ERROR_WRONG_TAG = 53,           /* An op does not behave as its tags say. */

    DG_ERROR_CANCELLED = 54, /* The caller cancelled the work, or its deadline passed. */
} dg_status;

/* The `kind` that JSON output gives, such as "constraint_violation". */
DG_API const char *dg_status_name(dg_status status);

/* The command's exit status for this kind of error, from 0 to 4. */
DG_API int dg_status_exit_code(dg_status status);

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_error {
    dg_status kind;
    const char *message; /* One sentence. It repeats neither `where` nor the fix. */
    const char *where;   /* A node's name or a "file:line"; NULL where there is none. */

    /* The sizes that fail: those of the call, or from a proof the first that fail, with dims
     * ordered as they were declared. */
    int counterexample_count;
    const char *const *counterexample_dims;
    const int64_t *counterexample_sizes;

    /* A whole list of declarations to use instead, proven to pass, as command-line arguments:
     * "--dim", "n=1:512", "--assume", "a <= b", "--cover". */
    int fix_count;
    const char *const *fix;

    /* Whether the fix omits declared sizes that work, mostly to stay readable. If so, `exact_fix`
     * may hold longer declarations that keep them, and are proven too. */
    bool fix_leaves_out;
    int exact_fix_count;
    const char *const *exact_fix;
} dg_error;

/* This thread's latest error, or NULL if it had none. Valid until the thread's next call. */
DG_API const dg_error *dg_last_error(void);

/* Makes an error of your own this thread's latest, as for dg_report_error. Returns the kind. */
DG_API dg_status dg_set_last_error(dg_status kind, const char *message);

#endif
