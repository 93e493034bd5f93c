#include "tools/cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/syntax.h"

#define COMMAND_NAMES "info, check, run, guards, bench and compile"
#define FIRST_OPTION_CODE 256 /* Above the short options, whose codes are their letters. */

struct block {
    struct block *next;
    max_align_t bytes[];
};

dg_status refuse(const char *format, ...)
{
    char message[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return dg_set_last_error(DG_ERROR_ARGUMENT, message);
}

/* Allocates zeroed memory that lasts until arguments_free. */
static void *allocate(arguments *args, size_t count, size_t size)
{
    struct block *block = calloc(1, sizeof *block + count * size);
    if (!block) {
        (void)fputs("error: out of memory\n", stderr);
        exit(dg_status_exit_code(DG_ERROR_MEMORY));
    }
    block->next = args->memory;
    args->memory = block;
    return block->bytes;
}

void arguments_free(arguments *args)
{
    while (args->memory) {
        struct block *next = args->memory->next;
        free(args->memory);
        args->memory = next;
    }
}

static bool parse_natural(const char *word, int64_t max, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(word, &end, 10);
    return isdigit((unsigned char)*word) && !*end && errno == 0 && *value <= max;
}

static bool parse_choice(const char *choices, const char *word, choice *chosen)
{
    for (*chosen = (choice){.is_set = true}; *choices; chosen->index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(choices, word, length) == 0)
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
}

static dg_status set_option(arguments *args, const option_syntax *option, const char *value)
{
    void *field = (char *)args + option->field;
    int64_t number = 0;
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        break;
    case OPTION_TEXT:
        *(const char **)field = value;
        break;
    case OPTION_WORDS:
        ((words *)field)->items[((words *)field)->count++] = value;
        break;
    case OPTION_COUNT:
    case OPTION_NATURAL:
        if (!parse_natural(value, INT_MAX, &number) || (option->kind == OPTION_COUNT && !number))
            return refuse("%s takes a whole number from %d to %d, not '%s'", option->name,
                          option->kind == OPTION_COUNT, INT_MAX, value);
        *(int *)field = (int)number;
        break;
    case OPTION_CHOICE:
        if (!parse_choice(option->value, value, field))
            return refuse("%s takes %s, not '%s'", option->name, option->value, value);
        break;
    }
    return DG_OK;
}

/* Converts option_table for getopt_long. An option's code is FIRST_OPTION_CODE plus its index. */
static const struct option *getopt_table(arguments *args)
{
    int count = 0;
    while (option_table[count].name)
        count++;
    struct option *table = allocate(args, (size_t)count + 1, sizeof *table);
    for (int i = 0; i < count; i++)
        table[i] = (struct option){
            .name = option_table[i].name + strlen("--"),
            .has_arg = option_table[i].kind == OPTION_FLAG ? no_argument : required_argument,
            .val = FIRST_OPTION_CODE + i,
        };
    return table;
}

/* The option with that code, or NULL unless `word` spells it in full. An abbreviation would break
 * when an option is added, and getopt_long reads `-out` as `-o ut`. */
static const option_syntax *matched_option(int code, const char *word)
{
    if (code >= FIRST_OPTION_CODE) {
        const option_syntax *option = &option_table[code - FIRST_OPTION_CODE];
        return strcspn(word, "=") == strlen(option->name) ? option : NULL;
    }
    const char *name = strcmp(word, "-h") == 0 ? "--help" : strcmp(word, "-o") == 0 ? "--out" : "";
    for (const option_syntax *option = option_table; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

/* `code` is what getopt_long returned for `word`. */
static dg_status parse_option(arguments *args, const command_syntax *chosen, int code,
                              const char *word)
{
    bool failed = code == '?' || code == ':';
    const option_syntax *option = matched_option(failed ? optopt : code, word);
    if (!option)
        return refuse("there is no option %.*s; --help lists them", (int)strcspn(word, "="), word);
    if (chosen && !(option->commands & chosen->command))
        return refuse("%s does not take %s", chosen->name, option->name);
    if (option->kind == OPTION_FLAG)
        return failed ? refuse("%s takes no value", option->name) : set_option(args, option, "");

    /* A value that starts with "--", as in `--out --json`, means that the real one is missing.
     * --dim NAME=SIZES is exempt, since a model's dim may have such a name. */
    const char *value = failed ? "" : optarg;
    bool is_declaration = strcmp(option->name, "--dim") == 0 && strchr(value, '=');
    if (!*value || (strncmp(value, "--", 2) == 0 && !strchr(word, '=') && !is_declaration))
        return refuse("%s needs a value: %s", option->name, option->value);
    return set_option(args, option, value);
}

/* Splits NAME=SIZE at the equals sign before the size, since a name may contain equals signs too.
 * Returns the text after that sign, or NULL if there is none. */
static char *split_at_size(char *name)
{
    for (char *sign = strchr(name, '='); sign; sign = strchr(sign + 1, '=')) {
        if (sign[1 + strcspn(sign + 1, ",=")] != '=') {
            *sign = '\0';
            return sign + 1;
        }
    }
    return NULL;
}

static dg_status parse_question(arguments *args, const char *word, dg_dim_sizes *question)
{
    size_t length = strlen(word);
    char *rest = memcpy(allocate(args, length + 1, 1), word, length + 1);
    const char **dims = (const char **)allocate(args, length, sizeof *dims);
    int64_t *sizes = allocate(args, length, sizeof *sizes);
    for (*question = (dg_dim_sizes){0, dims, sizes}; rest; question->count++) {
        rest += strspn(rest, " ");
        dims[question->count] = rest;
        rest = split_at_size(rest);
        if (!rest || !parse_natural(strsep(&rest, ","), INT64_MAX, &sizes[question->count]))
            return refuse("--at takes sizes such as batch=2,seq=9, not '%s'", word);
    }
    return DG_OK;
}

static const char *missing_operand(const arguments *args)
{
    if (!args->model)
        return "MODEL";
    if (args->command == COMMAND_RUN)
        return args->inputs.count == 0 ? "INPUT" : args->out ? NULL : "--out";
    return args->command == COMMAND_COMPILE && !args->out ? "-o" : NULL;
}

static dg_status expect_operands(arguments *args, const command_syntax *chosen)
{
    if (!chosen)
        return refuse("give a command: there are " COMMAND_NAMES "; --help says more");
    const char *missing = missing_operand(args);
    if (missing)
        return refuse("%s is missing; the usage is: dimguard %s %s", missing, chosen->name,
                      chosen->operands);
    if (args->inputs.count > chosen->max_inputs)
        return refuse("'%s' is one word too many; the usage is: dimguard %s %s",
                      args->inputs.items[chosen->max_inputs], chosen->name, chosen->operands);
    return DG_OK;
}

static dg_status expect_consistent(arguments *args)
{
    if (args->shapes && args->stream.is_set)
        return refuse("give --shapes or --stream, not both");
    if (!args->shapes && !args->stream.is_set &&
        (args->command == COMMAND_BENCH || args->save_shapes))
        return refuse("give the sizes: --shapes FILE, or --stream uniform|long-tail|decoder");
    if (!args->stream.is_set && args->command != COMMAND_RUN && (args->calls || args->seed > 0))
        return refuse("--calls and --seed go with --stream");

    args->questions = allocate(args, (size_t)args->at.count, sizeof *args->questions);
    for (int i = 0; i < args->at.count; i++)
        if (parse_question(args, args->at.items[i], &args->questions[i]))
            return DG_ERROR_ARGUMENT;
    return DG_OK;
}

static dg_status parse_operand(arguments *args, const command_syntax **chosen, const char *word)
{
    if (*chosen) {
        *(args->model ? &args->inputs.items[args->inputs.count++] : &args->model) = word;
        return DG_OK;
    }
    for (const command_syntax *entry = command_table; entry->name; entry++)
        if (strcmp(entry->name, word) == 0) {
            *chosen = entry;
            args->command = entry->command;
            return DG_OK;
        }
    if (strcmp(word, "help") != 0)
        return refuse("there is no command '%s'; there are " COMMAND_NAMES, word);
    args->help = true;
    return DG_OK;
}

dg_status arguments_parse(arguments *args, int argc, char **argv)
{
    *args = (arguments){.seed = -1};
    words *lists[] = {&args->inputs, &args->ops, &args->dims, &args->assumptions, &args->at};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        lists[i]->items = (const char **)allocate(args, (size_t)argc, sizeof(char *));
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        args->json |= strcmp(argv[i], "--json") == 0;

    const command_syntax *chosen = NULL;
    const struct option *table = getopt_table(args);
    dg_status status = DG_OK;
    optind = 0; /* Resets getopt_long, which the process may have used before. */
    for (int word = 1; !status; word = optind) {
        /* In the option string, "-" returns operands in order, with the code 1, and ":" silences
         * getopt_long's own messages. */
        int code = getopt_long(argc, argv, "-:ho:", table, NULL);
        if (code == -1)
            break;
        status = code == 1 ? parse_operand(args, &chosen, optarg)
                           : parse_option(args, chosen, code, argv[word]);
    }
    for (int word = optind; word < argc && !status; word++) /* The operands after "--". */
        status = parse_operand(args, &chosen, argv[word]);
    if (status || args->help || args->version)
        return status;
    status = expect_operands(args, chosen);
    return status ? status : expect_consistent(args);
}

dg_options arguments_options(const arguments *args)
{
    return (dg_options){
        .size = sizeof(dg_options),
        .dims = args->dims.items,
        .dim_count = args->dims.count,
        .assumptions = args->assumptions.items,
        .assumption_count = args->assumptions.count,
        .policy = (dg_policy)choice_as_enum(args->policy),
        .out_of_range = (dg_out_of_range)args->out_of_range.index,
        .cover = args->cover,
        .no_recompile = args->no_recompile,
        .validate = args->validate,
        .profile = args->profile,
        .max_variants = args->max_variants,
        .threads = args->threads,
        .target = args->target,
        .dump_dir = args->dump_dir,
        .device = args->device,
        .allow_tf32 = args->allow_tf32,
        .cache = !args->no_cache && args->command != COMMAND_BENCH,
        .cache_dir = args->no_cache ? NULL : args->cache_dir,
        .cache_bytes = (int64_t)args->cache_mib << 20,
        .specialize_after = args->specialize_after,
        .padding = args->padding,
    };
}
