/* Shortens long expressions for reading, by naming their subexpressions $1, $2 and so on, which
 * cannot clash with a dim. JSON output bypasses this, so it stays exact. */
#ifndef DIMGUARD_TOOLS_FORMATS_GLOSSARY_H
#define DIMGUARD_TOOLS_FORMATS_GLOSSARY_H

#include "tools/formats/phrases.h"

/* In scratch(). A zeroed glossary is empty. A subexpression keeps its name while the glossary
 * lasts. */
typedef struct glossary {
    bool is_unabridged; /* No terms or definitions are left out, however many there are. */
    phrase_reader reader;
    map entries; /* By phrase. */
    VEC(struct glossary_entry *) named;
    int defined; /* How many of `named` glossary_definitions has returned. */
} glossary;

/* The text, which may be an expression or a sentence, with its long expressions shortened. */
const char *glossary_shorten(glossary *names, const char *words);

/* "$1 = ..." for each name that has come into use since the last call. */
string_vec glossary_definitions(glossary *names);

#endif
