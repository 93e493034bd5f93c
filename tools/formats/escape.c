#include "tools/formats/escape.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tools/formats/readable.h"

const char *html_escape(const char *string)
{
    text out = {.owner = scratch()};
    for (const char *next = printable(string); *next; next++) {
        const char *entity = *next == '<' ? "&lt;" : *next == '>' ? "&gt;" : NULL;
        if (entity)
            text_add(&out, entity);
        else
            text_format(&out, strchr("&\"'", *next) ? "&#%d;" : "%c", *next);
    }
    return text_string(&out);
}

static const char *shell_word(const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+=:,./@%";
    if (*word && !word[strspn(word, plain)])
        return word;
    if (strcmp(printable(word), word) != 0)
        return format("$'%s'", printable_escaping(word, "\\'"));
    text out = {.owner = scratch()};
    for (; *word; word++)
        text_format(&out, *word == '\'' ? "'\\%c'" : "%c", *word);
    return format("'%s'", text_string(&out));
}

const char *format_command_line(const char *const *words, int count)
{
    const char **quoted = ARENA_ARRAY(scratch(), const char *, count);
    for (int i = 0; i < count; i++)
        quoted[i] = shell_word(words[i]);
    return join(quoted, count, " ");
}
