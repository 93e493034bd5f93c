#include "symbolic/size_set.h"

#include "base/map.h"

typedef struct size_sequence {
    sym_vec members;
    map positions;
} size_sequence;

bool size_set_has(size_set set, sym size)
{
    const int *position = set.count ? map_get(&set.shared->positions, &size, sizeof size) : NULL;
    return position && *position < set.count;
}

static void append(arena *owner, size_sequence *sequence, sym size)
{
    int *position = ARENA_COPY(owner, int, &sequence->members.count, 1);
    VEC_PUSH(owner, &sequence->members, size);
    *map_at(owner, &sequence->positions, &size, sizeof size) = position;
}

size_set size_set_with(arena *owner, size_set set, sym size)
{
    if (size_set_has(set, size))
        return set;
    size_sequence *sequence = set.shared;
    bool has_grown = sequence && sequence->members.count > set.count;
    if (has_grown && sym_same(sequence->members.items[set.count], size))
        return (size_set){sequence, set.count + 1};
    if (!sequence || has_grown) {
        sequence = ARENA_NEW(owner, size_sequence);
        for (int i = 0; has_grown && i < set.count; i++)
            append(owner, sequence, set.shared->members.items[i]);
    }
    append(owner, sequence, size);
    return (size_set){sequence, set.count + 1};
}

size_set size_set_union(arena *owner, size_set a, size_set b)
{
    if (b.count > a.count)
        return size_set_union(owner, b, a);
    for (int i = 0; a.shared != b.shared && i < b.count; i++)
        a = size_set_with(owner, a, b.shared->members.items[i]);
    return a;
}

bool size_set_includes(size_set whole, size_set part)
{
    for (int i = 0; whole.shared != part.shared && i < part.count; i++) {
        if (!size_set_has(whole, part.shared->members.items[i]))
            return false;
    }
    return part.count <= whole.count;
}
