#include "guards/minimize/broadcast_chains.h"

#include "base/error.h"
#include "base/map.h"
#include "symbolic/broadcast.h"

/* The first links are kept because they are short, and point at their own nodes. */
#define LINKS_KEPT 3

typedef struct chain {
    sym_vec sizes;
    int_vec links; /* Indices into the list of requirements. */
    sym largest;
    sym smallest;
} chain;

static sym result_of(const chain *subject)
{
    return sym_mul(subject->largest, sym_ne(subject->smallest, sym_const(0)));
}

static void add_size(chain *subject, sym size)
{
    subject->largest = subject->sizes.count ? sym_max(subject->largest, size) : size;
    subject->smallest = subject->sizes.count ? sym_min(subject->smallest, size) : size;
    VEC_PUSH(scratch(), &subject->sizes, size);
}

/* Extends the chain whose result is one of the two sizes with the other size, or starts a chain. */
static chain *continued(map *by_result, const sym sizes[2])
{
    for (int side = 0; side < 2; side++) {
        void **slot = map_at_pointer(scratch(), by_result, sizes[side].expr);
        chain *found = *slot;
        *slot = NULL;
        if (found) {
            add_size(found, sizes[!side]);
            return found;
        }
    }
    chain *result = ARENA_NEW(scratch(), chain);
    add_size(result, sizes[0]);
    add_size(result, sizes[1]);
    return result;
}

static void join_links(const chain *subject, guard *requirements)
{
    sym result = result_of(subject);
    sym *fits = ARENA_ARRAY(scratch(), sym, subject->sizes.count);
    for (int i = 0; i < subject->sizes.count; i++) {
        sym size = subject->sizes.items[i];
        fits[i] = sym_or(sym_eq(size, result), sym_eq(size, sym_const(1)));
    }
    for (int i = LINKS_KEPT; i < subject->links.count; i++)
        requirements[subject->links.items[i]].condition = sym_const(1);
    guard *last = &requirements[subject->links.items[subject->links.count - 1]];
    last->condition = sym_all(fits, subject->sizes.count);
    last->why = arena_format(
        scratch(),
        "%d sizes are broadcast together up to here, so all that are not 1 must be equal",
        subject->sizes.count);
}

guard_vec broadcast_chains_joined(const guard_vec *requirements)
{
    guard *all = ARENA_COPY(scratch(), guard, requirements->items, requirements->count);
    VEC(chain *) long_ones = {0};
    map by_result = {0};
    for (int i = 0; i < requirements->count; i++) {
        sym sizes[2];
        if (!sym_as_broadcast(all[i].condition, sizes))
            continue;
        chain *own = continued(&by_result, sizes);
        VEC_PUSH(scratch(), &own->links, i);
        *map_at_pointer(scratch(), &by_result, result_of(own).expr) = own;
        if (own->links.count == LINKS_KEPT + 2)
            VEC_PUSH(scratch(), &long_ones, own);
    }
    for (int i = 0; i < long_ones.count; i++)
        join_links(long_ones.items[i], all);
    guard_vec joined = {0};
    for (int i = 0; i < requirements->count; i++) {
        if (!sym_is(all[i].condition, 1))
            VEC_PUSH(scratch(), &joined, all[i]);
    }
    return joined;
}
