/* The structure of expressions that have been printed already. Reports get them as text, on their
 * own or inside a sentence, and from artifacts too, which keep nothing else. */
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

/* It reads words[0], operands[0], words[1] and so on, with one word more than it has operands. */
typedef struct phrase {
    phrase_kind kind;
    string_vec words;
    VEC(struct phrase *) operands;
} phrase;

typedef struct phrase_reader {
    map known; /* Equal phrases are one object. */
} phrase_reader;

/* The longest expression that starts at `*next`, which moves past it. NULL if there is none. The
 * parts of `(_1 := a, _1 * _1)[-1]` take the place of their names. In scratch(). */
phrase *phrase_read(phrase_reader *reader, const char **next);

#endif
