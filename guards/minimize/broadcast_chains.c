#include "guards/minimize/broadcast_chains.h"

#include "base/error.h"
#include "base/map.h"
#include "symbolic/broadcast.h"

/* The first links are kept because they are short, and their errors name the node that fails. */
#define LINKS_KEPT 3

typedef struct chain {
    sym_vec sizes;
    int_vec links; /* Indices into the list of requirements. */
    sym largest;
    sym smallest;
} chain;

/* The broadcast size: the largest, or 0 if any size is 0. */
static sym result_of(const chain *broadcast)
{
    return sym_mul(broadcast->largest, sym_ne(broadcast->smallest, sym_const(0)));
}

static void add_size(chain *broadcast, sym size)
{
    broadcast->largest = broadcast->sizes.count ? sym_max(broadcast->largest, size) : size;
    broadcast->smallest = broadcast->sizes.count ? sym_min(broadcast->smallest, size) : size;
    VEC_PUSH(scratch(), &broadcast->sizes, size);
}

/* Extends the chain whose result is one of the two sizes with the other size, or starts a chain. */
static chain *extend_or_start_chain(map *by_result, const sym sizes[2])
{
    for (int side = 0; side < 2; side++) {
        void **slot = map_at_pointer(scratch(), by_result, sizes[side].expr);
        chain *existing = *slot;
        *slot = NULL;
        if (existing) {
            add_size(existing, sizes[!side]);
            return existing;
        }
    }
    chain *result = ARENA_NEW(scratch(), chain);
    add_size(result, sizes[0]);
    add_size(result, sizes[1]);
    return result;
}

static void join_links(const chain *broadcast, guard *requirements)
{
    sym result = result_of(broadcast);
    sym *fits = ARENA_ARRAY(scratch(), sym, broadcast->sizes.count);
    for (int i = 0; i < broadcast->sizes.count; i++) {
        sym size = broadcast->sizes.items[i];
        fits[i] = sym_or(sym_eq(size, result), sym_eq(size, sym_const(1)));
    }
    for (int i = LINKS_KEPT; i < broadcast->links.count; i++)
        requirements[broadcast->links.items[i]].condition = sym_const(1);
    guard *last = &requirements[broadcast->links.items[broadcast->links.count - 1]];
    last->condition = sym_all(fits, broadcast->sizes.count);
    last->why = arena_format(
        scratch(),
        "%d sizes are broadcast together up to here, so all that are not 1 must be equal",
        broadcast->sizes.count);
}

guard_vec broadcast_chains_joined(const guard_vec *requirements)
{
    guard *all = ARENA_COPY(scratch(), guard, requirements->items, requirements->count);
    VEC(chain *) long_chains = {0};
    map by_result = {0};
    for (int i = 0; i < requirements->count; i++) {
        sym sizes[2];
        if (!sym_as_broadcast(all[i].condition, sizes))
            continue;
        chain *extended = extend_or_start_chain(&by_result, sizes);
        VEC_PUSH(scratch(), &extended->links, i);
        *map_at_pointer(scratch(), &by_result, result_of(extended).expr) = extended;
        if (extended->links.count == LINKS_KEPT + 2)
            VEC_PUSH(scratch(), &long_chains, extended);
    }
    for (int i = 0; i < long_chains.count; i++)
        join_links(long_chains.items[i], all);
    guard_vec joined = {0};
    for (int i = 0; i < requirements->count; i++) {
        if (!sym_is(all[i].condition, 1))
            VEC_PUSH(scratch(), &joined, all[i]);
    }
    return joined;
}
