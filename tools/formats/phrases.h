/* Parses printed expressions back into trees ("phrases"). Reports get expressions only as text,
 * alone or inside a sentence, and artifacts store nothing else. */
#ifndef DIMGUARD_TOOLS_FORMATS_PHRASES_H
#define DIMGUARD_TOOLS_FORMATS_PHRASES_H

#include <stdbool.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/vec.h"

typedef enum phrase_kind {
    PHRASE_NUMBER,
    PHRASE_DIM,
    PHRASE_LIST,    /* Operands with operators of one precedence, or the arguments of a call. */
    PHRASE_BRACKET, /* One operand in parentheses. */
} phrase_kind;

/* Its text is words[0], operands[0], words[1] and so on, and ends with a word. */
typedef struct phrase {
    phrase_kind kind;
    string_vec words;
    VEC(struct phrase *) operands;
} phrase;

typedef struct phrase_reader {
    map known; /* Interns phrases, so that equal ones are one object. */
} phrase_reader;

/* Parses the longest expression at `*next`, and advances past it. NULL if there is none. Bindings
 * such as `(_1 := a, _1 * _1)[-1]` are substituted. In scratch(). */
phrase *phrase_read(phrase_reader *reader, const char **next);

#endif
