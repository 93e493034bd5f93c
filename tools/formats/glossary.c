#include "tools/formats/glossary.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "tools/formats/readable.h"

/* Lengths in characters. A "part" is a subexpression that is given a name. */
#define MAX_PLAIN_LENGTH 72
#define MIN_PART_LENGTH 12
#define MIN_REPEATED_PART_LENGTH 20
#define NAME_LENGTH 2

/* A list with more terms, such as a lookup table written as a sum, may be cut to its first few. */
#define MAX_TERMS 8
#define MAX_DEFINITIONS 12
#define MAX_DIMS 4

typedef struct glossary_entry {
    const phrase *expression;
    int uses;
    int64_t length; /* With its parts replaced by names. 0 until those are chosen. */
    bool is_part;
    bool is_abridged;
    int number; /* 0 until the name is used. */
} entry;

/* Looks through parentheses, so that a phrase has one entry with or without them. */
static entry *entry_of(glossary *names, const phrase *expression)
{
    if (expression->kind == PHRASE_BRACKET)
        expression = expression->operands.items[0];
    void **slot = map_at_pointer(scratch(), &names->entries, expression);
    if (!*slot)
        *slot = ARENA_COPY(scratch(), entry, &(entry){.expression = expression}, 1);
    return *slot;
}

typedef VEC(entry *) entry_vec;

/* Lists `root` and its subphrases in post-order, each once. `only_new` skips those whose parts are
 * chosen already. The stack is explicit, since named parts can nest as deeply as a model does. */
static entry_vec entries_under(glossary *names, entry *root, bool only_new)
{
    typedef struct visit {
        entry *at;
        int next;
    } visit;
    entry_vec found = {0};
    map seen = {0};
    VEC(visit) path = {0};
    VEC_PUSH(scratch(), &path, (visit){root, 0});
    while (path.count > 0) {
        visit *last = &path.items[path.count - 1];
        if (last->next == last->at->expression->operands.count) {
            VEC_PUSH(scratch(), &found, path.items[--path.count].at);
            continue;
        }
        entry *operand = entry_of(names, last->at->expression->operands.items[last->next++]);
        void **slot = map_at_pointer(scratch(), &seen, operand);
        if (!*slot && !(only_new && operand->length))
            VEC_PUSH(scratch(), &path, (visit){operand, 0});
        *slot = operand;
    }
    return found;
}

static int64_t length_of(glossary *names, const phrase *expression)
{
    int64_t length = 0;
    for (int i = 0; i < expression->words.count; i++)
        length += (int64_t)strlen(expression->words.items[i]);
    for (int i = 0; i < expression->operands.count; i++) {
        const phrase *operand = expression->operands.items[i];
        const entry *item = entry_of(names, operand);
        length +=
            item->is_part ? NAME_LENGTH : item->length + 2L * (operand->kind == PHRASE_BRACKET);
    }
    return length;
}

/* The longest operand that has no name yet, or NULL if none is worth naming. */
static entry *longest_operand(glossary *names, const phrase *expression)
{
    entry *longest = NULL;
    for (int i = 0; i < expression->operands.count; i++) {
        entry *item = entry_of(names, expression->operands.items[i]);
        if (!item->is_part && item->expression->kind == PHRASE_LIST &&
            item->length >= (longest ? longest->length + 1 : MIN_PART_LENGTH))
            longest = item;
    }
    return longest;
}

/* Decides whether to name this phrase or its longest operands. The operands' own parts must have
 * been chosen already. */
static void choose_parts_of(glossary *names, entry *item)
{
    const phrase *expression = item->expression;
    item->length = length_of(names, expression);
    bool has_many = expression->operands.count > MAX_TERMS;
    item->is_abridged = has_many && item->length > 2L * MAX_PLAIN_LENGTH && !names->is_unabridged;
    for (entry *longest = NULL; !has_many && item->length > MAX_PLAIN_LENGTH &&
                                (longest = longest_operand(names, expression));) {
        longest->is_part = true;
        item->length = length_of(names, expression);
    }
    item->is_part = item->is_abridged || (expression->kind == PHRASE_LIST && item->uses > 1 &&
                                          item->length >= MIN_REPEATED_PART_LENGTH);
}

static void choose_parts(glossary *names, entry *root)
{
    if (root->length)
        return;
    entry_vec fresh = entries_under(names, root, true);
    for (int i = 0; i < fresh.count; i++) {
        const phrase *user = fresh.items[i]->expression;
        for (int k = 0; k < user->operands.count; k++)
            entry_of(names, user->operands.items[k])->uses++;
    }
    for (int i = 0; i < fresh.count; i++)
        choose_parts_of(names, fresh.items[i]);
}

static void add_name(glossary *names, entry *part, text *out)
{
    if (!part->number) {
        VEC_PUSH(scratch(), &names->named, part);
        part->number = names->named.count;
    }
    text_format(out, "$%d", part->number);
}

static void add_phrase(glossary *names, const phrase *expression, text *out);

/* Writes out the phrase, but elides its remaining operands once `out` has `max_length` bytes. */
static void spell_out(glossary *names, const phrase *expression, size_t max_length, text *out)
{
    for (int i = 0; i < expression->operands.count; i++) {
        text_add(out, expression->words.items[i]);
        if (i > 0 && out->length >= max_length) {
            text_add(out, "...");
            break;
        }
        add_phrase(names, expression->operands.items[i], out);
    }
    text_add(out, expression->words.items[expression->operands.count]);
}

static void add_phrase(glossary *names, const phrase *expression, text *out)
{
    entry *item = entry_of(names, expression);
    if (item->is_part)
        add_name(names, item, out);
    else
        spell_out(names, expression, SIZE_MAX, out);
}

/* Whether the text from `start` to `end` is a whole expression, with no operator next to it. A user
 * may space an expression differently, so a fragment of it need not be a subexpression. */
static bool stands_alone(const char *words, const char *start, const char *end)
{
    const char *const operators = "+-*/%<>=";
    while (start > words && start[-1] == ' ')
        start--;
    end += strspn(end, " ");
    return !(start > words && strchr(operators, start[-1])) && !(*end && strchr(operators, *end));
}

const char *glossary_shorten(glossary *names, const char *words)
{
    text out = {.owner = scratch()};
    for (const char *next = words; *next;) {
        const char *start = next;
        bool may_start = start == words || strchr(" [", start[-1]);
        const phrase *found = may_start ? phrase_read(&names->reader, &next) : NULL;
        next += !found;
        entry *item = found && found->operands.count ? entry_of(names, found) : NULL;
        bool is_long = item && (next - start > MAX_PLAIN_LENGTH || item->number ||
                                memmem(start, (size_t)(next - start), ":=", 2));
        if (!is_long || !stands_alone(words, start, next)) {
            text_add_bytes(&out, start, (size_t)(next - start));
            continue;
        }
        choose_parts(names, item);
        add_phrase(names, found, &out);
    }
    return text_string(&out);
}

static const char *dims_of(glossary *names, entry *part)
{
    entry_vec all = entries_under(names, part, false);
    string_vec dims = {0};
    for (int i = 0; i < all.count; i++) {
        if (all.items[i]->expression->kind == PHRASE_DIM)
            VEC_PUSH(scratch(), &dims, all.items[i]->expression->words.items[0]);
    }
    return dims.count > MAX_DIMS ? format("%d dims", dims.count)
                                 : join(dims.items, dims.count, ", ");
}

string_vec glossary_definitions(glossary *names)
{
    string_vec lines = {0};
    while (names->defined < names->named.count) {
        entry *part = names->named.items[names->defined++];
        text out = {.owner = scratch()};
        text_format(&out, "$%d = ", part->number);
        if (lines.count >= MAX_DEFINITIONS && !names->is_unabridged) {
            text_format(&out, "... (an expression in %s)", dims_of(names, part));
        } else if (part->is_abridged) {
            spell_out(names, part->expression, MAX_PLAIN_LENGTH / 3, &out);
            text_format(&out, " (%d terms in %s)", part->expression->operands.count,
                        dims_of(names, part));
        } else {
            spell_out(names, part->expression, SIZE_MAX, &out);
        }
        VEC_PUSH(scratch(), &lines, text_string(&out));
    }
    return lines;
}
