#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/text.h"

static const char *const topic_names[] = {"guards", "recompiles", "solver", "cache"};

static bool is_word(const char *start, size_t length, const char *word)
{
    return length == strlen(word) && strncasecmp(start, word, length) == 0;
}

bool log_wants(log_topic topic)
{
    const char *list = getenv("DIMGUARD_LOG");
    while (list && *list) {
        size_t length = strcspn(list, ", ");
        if (is_word(list, length, topic_names[topic]) || is_word(list, length, "all"))
            return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

void log_line(log_topic topic, const char *format, ...)
{
    if (!log_wants(topic))
        return;
    /* If memory runs out, drop the log line rather than fail the work. */
    CATCH(frame)
        return;
    va_list arguments;
    va_start(arguments, format);
    const unsigned char *message = (unsigned char *)arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    text line = {.owner = scratch()};
    for (const unsigned char *c = message; *c; c++) {
        bool starts_c1_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        c += starts_c1_control;
        text_format(&line, *c < ' ' || *c == 0x7f || starts_c1_control ? "\\x%02x" : "%c", *c);
    }
    (void)fprintf(stderr, "dimguard %s: %s\n", topic_names[topic], text_string(&line));
}
