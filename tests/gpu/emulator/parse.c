/* Decodes PTX text. What it does not know is an error, so nothing is ever passed over. */
#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/emulator/ptx.h"

#define AS_STRING(name) #name,
#define LONGEST_WORD 96

/* A register, or what stands for a number: a literal, a variable or a label. */
typedef struct name {
    char word[LONGEST_WORD];
    int row;
} name;

typedef struct parser {
    ptx_kernel *kernel;
    const char *next;
    char word[LONGEST_WORD];
    void *names;
    int dynamic_row;
    jmp_buf failed;
    const char *complaint;
} parser;

void *ptx_allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        abort();
    return memory;
}

static _Noreturn void refuse(parser *in, const char *complaint)
{
    in->complaint = complaint;
    longjmp(in->failed, 1);
}

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || (letter && strchr("_$%.-", letter));
}

/* A word or one mark. It is empty at the end. */
static const char *advance(parser *in)
{
    while (in->next += strspn(in->next, " \t\n"), strncmp(in->next, "//", 2) == 0)
        in->next += strcspn(in->next, "\n");
    size_t length = 0;
    while (is_in_word(in->next[length]))
        length++;
    length += length == 0 && *in->next;
    if (length >= LONGEST_WORD)
        refuse(in, "a long word");
    memcpy(in->word, in->next, length);
    in->word[length] = 0;
    in->next += length;
    return in->word;
}

static bool is(const parser *in, const char *word)
{
    return strcmp(in->word, word) == 0;
}

static const char *advance_within(parser *in)
{
    if (!*advance(in))
        refuse(in, "an early end");
    return in->word;
}

static int by_word(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void define(parser *in, int row, uint64_t value)
{
    in->kernel->constants[in->kernel->constant_count++] = (ptx_constant){row, value};
}

static int row_named(parser *in, const char *word)
{
    name *const *known = (name *const *)tfind(word, &in->names, by_word);
    if (known)
        return (*known)->row;
    name *fresh = ptx_allocate(1, sizeof *fresh);
    (void)snprintf(fresh->word, sizeof fresh->word, "%s", word);
    fresh->row = in->kernel->row_count++;
    if (!tsearch(fresh, &in->names, by_word))
        abort();
    if (word[0] == '0' && (word[1] == 'f' || word[1] == 'd'))
        define(in, fresh->row, strtoull(word + 2, NULL, 16));
    else if (isdigit((unsigned char)word[0]) || word[0] == '-')
        define(in, fresh->row, strtoull(word, NULL, 0));
    else if (strchr(word, '.') && fresh->row >= ROW_FIRST_FREE)
        refuse(in, "an unknown special register");
    return fresh->row;
}

static bool read_type(const char *word, ptx_type *type)
{
    static const struct {
        const char *prefix;
        type_kind kind;
    } kinds[] = {{"bf", TYPE_BFLOAT},  {"tf", TYPE_TF32},  {"b", TYPE_UNSIGNED},
                 {"u", TYPE_UNSIGNED}, {"s", TYPE_SIGNED}, {"f", TYPE_FLOAT}};
    *type = (ptx_type){TYPE_UNSIGNED, 1, false};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t length = strlen(kinds[i].prefix);
        if (strncmp(word, kinds[i].prefix, length) == 0 && isdigit((unsigned char)word[length])) {
            char *end = NULL;
            *type = (ptx_type){kinds[i].kind, (int)strtol(word + length, &end, 10), false};
            type->is_pair = strcmp(end, "x2") == 0;
            return true;
        }
    }
    return strcmp(word, "pred") == 0;
}

/* After the word that gives its space. Leaves the mark that follows it. */
static void read_variable(parser *in, size_t *end, bool is_dynamic)
{
    size_t alignment = 1;
    size_t bytes = 1;
    for (ptx_type type; *advance_within(in) == '.';) {
        if (is(in, ".align"))
            alignment = strtoul(advance(in), NULL, 10);
        else if (read_type(in->word + 1, &type))
            bytes = (size_t)type.bits / 8;
    }
    int row = row_named(in, in->word);
    alignment = bytes > alignment ? bytes : alignment;
    bool is_array = *advance(in) == '[';
    if (is_array && *advance(in) != ']')
        bytes *= strtoul(in->word, NULL, 10);
    if (is_dynamic) {
        in->dynamic_row = row;
        return;
    }
    *end = (*end + alignment - 1) / alignment * alignment;
    define(in, row, *end);
    *end += bytes;
}

static int find_word(const char *const *words, int count, const char *word)
{
    for (int i = 0; i < count; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

static void read_opcode(parser *in, ptx_instruction *made)
{
    static const char *const ops[] = {PTX_OPS(AS_STRING)};
    static const char *const modifiers[] = {PTX_MODIFIERS(AS_STRING)};
    /* Other names of lt, le, gt and ge, for unsigned operands. */
    static const char *const unsigned_tests[] = {"lo", "ls", "hi", "hs"};
    char *rest = in->word;
    int op = find_word(ops, OP_COUNT, strsep(&rest, "."));
    if (op < 0)
        refuse(in, "an unknown instruction");
    made->op = (ptx_op)op;
    for (int types = 0; rest;) {
        const char *word = strsep(&rest, ".");
        int modifier = find_word(modifiers, MOD_COUNT, word);
        int unsigned_test = find_word(unsigned_tests, MOD_ge - MOD_lt + 1, word);
        if (op == OP_setp && unsigned_test >= 0)
            modifier = MOD_lt + unsigned_test;
        ptx_type type;
        if (modifier >= 0)
            made->modifiers |= UINT64_C(1) << modifier;
        else if (!read_type(word, &type))
            refuse(in, "an unknown modifier");
        else if (types < 2)
            made->types[types++] = type;
    }
    if (made->op <= OP_div && made->types[0].kind == TYPE_FLOAT && !HAS(made, rn))
        refuse(in, "no rounding mode, so the assembler may fuse or approximate it");
}

static void read_operands(parser *in, ptx_instruction *made)
{
    int addresses = 0;
    bool is_in_vector = false;
    while (*advance_within(in) != ';') {
        if (is(in, "{") || is(in, "}"))
            is_in_vector = is(in, "{");
        else if (is(in, "[") && addresses < 2)
            addresses++;
        else if (is(in, "+") && addresses > 0)
            made->offsets[addresses - 1] = strtoll(advance(in), NULL, 0);
        else if (is_in_word(*in->word) && made->operand_count < MAX_OPERANDS)
            made->operands[made->operand_count++] = row_named(in, in->word);
        else if (!is(in, ",") && !is(in, "]"))
            refuse(in, "an unknown operand");
        if (!is_in_vector && made->first_count == 0)
            made->first_count = made->operand_count;
    }
}

static void read_instruction(parser *in)
{
    ptx_instruction *made = &in->kernel->code[in->kernel->instruction_count++];
    *made = (ptx_instruction){.guard = -1, .line = in->next - strlen(in->word)};
    if (is(in, "@")) {
        made->is_guard_negated = *advance(in) == '!';
        made->guard = row_named(in, made->is_guard_negated ? advance(in) : in->word);
        advance(in);
    }
    read_opcode(in, made);
    read_operands(in, made);
}

static void read_directive(parser *in)
{
    ptx_kernel *kernel = in->kernel;
    if (is(in, ".param")) {
        size_t end =
            kernel->parameter_count ? kernel->parameter_ends[kernel->parameter_count - 1] : 0;
        read_variable(in, &end, false);
        if (kernel->parameter_count == MAX_PARAMETERS || end > MAX_PARAMETER_BYTES)
            refuse(in, "too many parameters");
        kernel->parameter_ends[kernel->parameter_count++] = end;
    } else if (is(in, ".extern")) {
        if (strcmp(advance(in), ".shared") != 0)
            refuse(in, "an external symbol");
        read_variable(in, NULL, true);
    } else if (is(in, ".shared") || is(in, ".local")) {
        read_variable(in, is(in, ".local") ? &kernel->local_bytes : &kernel->shared_bytes, false);
    } else if (is(in, ".maxntid")) {
        kernel->max_threads = (unsigned)strtoul(advance(in), NULL, 10);
        in->next += strcspn(in->next, "\n");
    } else if (is(in, ".reg") || is(in, ".pragma")) {
        in->next += strcspn(in->next, ";");
    } else if (is(in, ".version") || is(in, ".target") || is(in, ".address_size") ||
               is(in, ".minnctapersm") || is(in, ".entry")) {
        advance(in);
    } else if (!is(in, ".visible")) {
        refuse(in, "an unknown directive");
    }
}

static void read_module(parser *in)
{
    ptx_kernel *kernel = in->kernel;
    (void)row_named(in, "%tid.x");
    (void)row_named(in, "%ctaid.x");
    while (*advance(in)) {
        if (*in->word == '.')
            read_directive(in);
        else if (*in->next == ':')
            define(in, row_named(in, in->word), (uint64_t)kernel->instruction_count);
        else if (!strchr("{}(),;:]", *in->word))
            read_instruction(in);
    }
    if (kernel->instruction_count == 0 || kernel->shared_bytes > DEFAULT_SHARED_BYTES)
        refuse(in, "no code, or too much static shared memory");
    kernel->shared_bytes = (kernel->shared_bytes + 15) / 16 * 16;
    kernel->max_dynamic_bytes = DEFAULT_SHARED_BYTES - kernel->shared_bytes;
    if (in->dynamic_row)
        define(in, in->dynamic_row, kernel->shared_bytes);
}

static bool try_to_read(parser *in)
{
    if (setjmp(in->failed) != 0)
        return false;
    read_module(in);
    return true;
}

ptx_kernel *ptx_parse(const char *ptx, char *log, size_t log_bytes)
{
    size_t length = strlen(ptx);
    size_t statements = 1;
    for (size_t i = 0; i < length; i++)
        statements += ptx[i] == ';';
    ptx_kernel *kernel = ptx_allocate(1, sizeof *kernel);
    *kernel = (ptx_kernel){memcpy(ptx_allocate(length, 1), ptx, length),
                           ptx_allocate(statements, sizeof(ptx_instruction)),
                           .constants = ptx_allocate(length / 2, sizeof(ptx_constant)),
                           .max_threads = MAX_THREADS};
    parser in = {kernel, .next = kernel->text};
    bool is_read = try_to_read(&in);
    tdestroy(in.names, free);
    if (is_read)
        return kernel;
    const char *line = in.next;
    while (line > kernel->text && line[-1] != '\n')
        line--;
    (void)snprintf(log, log_bytes, "%s in: %.*s", in.complaint, (int)strcspn(line, "\n"), line);
    ptx_free(kernel);
    return NULL;
}

void ptx_free(ptx_kernel *kernel)
{
    free(kernel->text);
    free(kernel->code);
    free(kernel->constants);
    free(kernel);
}
