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
    char complaint[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(complaint, sizeof complaint, format, values);
    va_end(values);
    return dg_set_last_error(DG_ERROR_ARGUMENT, complaint);
}

/* Allocates zeroed memory that lasts until arguments_free. */
static void *allocate(arguments *given, size_t count, size_t size)
{
    struct block *block = calloc(1, sizeof *block + count * size);
    if (!block) {
        (void)fputs("error: out of memory\n", stderr);
        exit(dg_status_exit_code(DG_ERROR_MEMORY));
    }
    block->next = given->memory;
    given->memory = block;
    return block->bytes;
}

void arguments_free(arguments *given)
{
    while (given->memory) {
        struct block *next = given->memory->next;
        free(given->memory);
        given->memory = next;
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
    for (*chosen = (choice){.given = true}; *choices; chosen->index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(choices, word, length) == 0)
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
}

static dg_status set_option(arguments *given, const option_syntax *option, const char *value)
{
    void *field = (char *)given + option->field;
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
static const struct option *getopt_table(arguments *given)
{
    int count = 0;
    while (option_table[count].name)
        count++;
    struct option *table = allocate(given, (size_t)count + 1, sizeof *table);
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
static dg_status parse_option(arguments *given, const command_syntax *chosen, int code,
                              const char *word)
{
    bool failed = code == '?' || code == ':';
    const option_syntax *option = matched_option(failed ? optopt : code, word);
    if (!option)
        return refuse("there is no option %.*s; --help lists them", (int)strcspn(word, "="), word);
    if (chosen && !(option->commands & chosen->command))
        return refuse("%s does not take %s", chosen->name, option->name);
    if (option->kind == OPTION_FLAG)
        return failed ? refuse("%s takes no value", option->name) : set_option(given, option, "");

    /* In `--out --json` the value was forgotten. But a model may name a dim like an option. */
    const char *value = failed ? "" : optarg;
    bool is_declaration = strcmp(option->name, "--dim") == 0 && strchr(value, '=');
    if (!*value || (strncmp(value, "--", 2) == 0 && !strchr(word, '=') && !is_declaration))
        return refuse("%s needs a value: %s", option->name, option->value);
    return set_option(given, option, value);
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

static dg_status parse_question(arguments *given, const char *word, dg_dim_sizes *question)
{
    size_t length = strlen(word);
    char *rest = memcpy(allocate(given, length + 1, 1), word, length + 1);
    const char **dims = (const char **)allocate(given, length, sizeof *dims);
    int64_t *sizes = allocate(given, length, sizeof *sizes);
    for (*question = (dg_dim_sizes){0, dims, sizes}; rest; question->count++) {
        rest += strspn(rest, " ");
        dims[question->count] = rest;
        rest = split_at_size(rest);
        if (!rest || !parse_natural(strsep(&rest, ","), INT64_MAX, &sizes[question->count]))
            return refuse("--at takes sizes such as batch=2,seq=9, not '%s'", word);
    }
    return DG_OK;
}

static const char *missing_operand(const arguments *given)
{
    if (!given->model)
        return "MODEL";
    if (given->command == COMMAND_RUN)
        return given->inputs.count == 0 ? "INPUT" : given->out ? NULL : "--out";
    return given->command == COMMAND_COMPILE && !given->out ? "-o" : NULL;
}

static dg_status expect_operands(arguments *given, const command_syntax *chosen)
{
    if (!chosen)
        return refuse("give a command: there are " COMMAND_NAMES "; --help says more");
    const char *missing = missing_operand(given);
    if (missing)
        return refuse("%s is missing; the usage is: dimguard %s %s", missing, chosen->name,
                      chosen->operands);
    if (given->inputs.count > chosen->max_inputs)
        return refuse("'%s' is one word too many; the usage is: dimguard %s %s",
                      given->inputs.items[chosen->max_inputs], chosen->name, chosen->operands);
    return DG_OK;
}

static dg_status expect_consistent(arguments *given)
{
    if (given->shapes && given->stream.given)
        return refuse("give --shapes or --stream, not both");
    if (!given->shapes && !given->stream.given &&
        (given->command == COMMAND_BENCH || given->save_shapes))
        return refuse("give the sizes: --shapes FILE, or --stream uniform|long-tail|decoder");
    if (!given->stream.given && given->command != COMMAND_RUN && (given->calls || given->seed > 0))
        return refuse("--calls and --seed go with --stream");

    given->questions = allocate(given, (size_t)given->at.count, sizeof *given->questions);
    for (int i = 0; i < given->at.count; i++)
        if (parse_question(given, given->at.items[i], &given->questions[i]))
            return DG_ERROR_ARGUMENT;
    return DG_OK;
}

static dg_status parse_operand(arguments *given, const command_syntax **chosen, const char *word)
{
    if (*chosen) {
        *(given->model ? &given->inputs.items[given->inputs.count++] : &given->model) = word;
        return DG_OK;
    }
    for (const command_syntax *entry = command_table; entry->name; entry++)
        if (strcmp(entry->name, word) == 0) {
            *chosen = entry;
            given->command = entry->command;
            return DG_OK;
        }
    if (strcmp(word, "help") != 0)
        return refuse("there is no command '%s'; there are " COMMAND_NAMES, word);
    given->help = true;
    return DG_OK;
}

dg_status arguments_parse(arguments *given, int argc, char **argv)
{
    *given = (arguments){.seed = -1};
    words *lists[] = {&given->inputs, &given->ops, &given->dims, &given->assumptions, &given->at};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        lists[i]->items = (const char **)allocate(given, (size_t)argc, sizeof(char *));
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        given->json |= strcmp(argv[i], "--json") == 0;

    const command_syntax *chosen = NULL;
    const struct option *table = getopt_table(given);
    dg_status status = DG_OK;
    optind = 0; /* Resets getopt_long, which the process may have used before. */
    for (int word = 1; !status; word = optind) {
        /* In the option string, "-" returns operands in order, with the code 1, and ":" silences
         * getopt_long's own messages. */
        int code = getopt_long(argc, argv, "-:ho:", table, NULL);
        if (code == -1)
            break;
        status = code == 1 ? parse_operand(given, &chosen, optarg)
                           : parse_option(given, chosen, code, argv[word]);
    }
    for (int word = optind; word < argc && !status; word++) /* The operands after "--". */
        status = parse_operand(given, &chosen, argv[word]);
    if (status || given->help || given->version)
        return status;
    status = expect_operands(given, chosen);
    return status ? status : expect_consistent(given);
}

dg_options arguments_options(const arguments *given)
{
    return (dg_options){
        .size = sizeof(dg_options),
        .dims = given->dims.items,
        .dim_count = given->dims.count,
        .assumptions = given->assumptions.items,
        .assumption_count = given->assumptions.count,
        .policy = (dg_policy)choice_after_default(given->policy),
        .out_of_range = (dg_out_of_range)given->out_of_range.index,
        .cover = given->cover,
        .no_recompile = given->no_recompile,
        .validate = given->validate,
        .profile = given->profile,
        .max_variants = given->max_variants,
        .threads = given->threads,
        .target = given->target,
        .dump_dir = given->dump_dir,
        .device = given->device,
        .allow_tf32 = given->allow_tf32,
        .cache = !given->no_cache && given->command != COMMAND_BENCH,
        .cache_dir = given->no_cache ? NULL : given->cache_dir,
        .cache_bytes = (int64_t)given->cache_mib << 20,
        .specialize_after = given->specialize_after,
        .padding = given->padding,
    };
}
