#include "tools/cli/help.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/syntax.h"

#define HELP_COLUMN 26

static void write_usage(FILE *out, command chosen)
{
    if (!chosen)
        (void)fputs(
            "dimguard compiles a model once for all the sizes that you declare, and proves it.\n\n"
            "Usage:\n",
            out);
    for (const command_syntax *entry = command_table; entry->name; entry++) {
        if (!chosen)
            (void)fprintf(out, "  dimguard %-7s %-24s  %s\n", entry->name, entry->operands,
                          entry->help);
        else if (entry->command == chosen)
            (void)fprintf(out, "Usage: dimguard %s %s [OPTION...]\n%s.\n", entry->name,
                          entry->operands, entry->help);
    }
    (void)fputs("\nMODEL is an .onnx file; info, run, guards and bench also take an artifact.\n"
                "An INPUT is a folder of NAME.npy or input_K.pb files, or an .npz or .npy file.\n",
                out);
    if (!chosen)
        (void)fputs("dimguard COMMAND --help lists only the options that the command takes.\n",
                    out);
}

static void write_option(FILE *out, const option_syntax *option)
{
    int used = fprintf(out, "  %s %s", option->name, option->value ? option->value : "");
    if (used >= HELP_COLUMN) {
        (void)fputc('\n', out);
        used = 0;
    }
    for (const char *line = option->help; *line; used = 0) {
        int length = (int)strcspn(line, "\n");
        (void)fprintf(out, "%*s%.*s\n", HELP_COLUMN - used, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void write_help(FILE *out, command chosen)
{
    write_usage(out, chosen);
    const char *heading = NULL;
    for (const option_syntax *option = option_table; option->name; option++) {
        if (chosen && !(option->commands & chosen))
            continue;
        if (option->heading != heading)
            (void)fprintf(out, "\n%s:\n", option->heading);
        heading = option->heading;
        write_option(out, option);
    }
    (void)fputs(
        "\nExit status: 0 done; 1 a constraint fails, or the model refuses the input; 2 a wrong\n"
        "command line; 3 a bad or unsupported file; 4 a limit, memory, the disk or the device.\n",
        out);
}

dg_status print_help(command chosen, bool as_json)
{
    if (!as_json) {
        write_help(stdout, chosen);
        return DG_OK;
    }
    char *help = NULL;
    size_t length = 0;
    FILE *collected = open_memstream(&help, &length);
    if (collected)
        write_help(collected, chosen);
    if (!collected || fclose(collected) != 0 || !help)
        return dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
    /* The help has no quotes or backslashes, so only its newlines need escaping. */
    (void)fputs("{\"help\": \"", stdout);
    for (char *rest = help; *rest;)
        printf("%s\\n", strsep(&rest, "\n"));
    puts("\"}");
    free(help);
    return DG_OK;
}

void print_version(bool as_json)
{
    printf(as_json ? "{\"version\": \"%s\"}\n" : "dimguard %s\n", dg_version());
}
