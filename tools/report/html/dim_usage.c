#include "tools/report/html/dim_usage.h"

#include "base/error.h"
#include "base/integer.h"
#include "jit/function/function.h"

/* A dim within one variant. */
typedef struct traced_dim {
    sym size;
    int64_t example; /* -1 if the variant lacks the dim. */
} traced_dim;

typedef struct accepted {
    sym where;
    traced_dim *dims;
} accepted;

static accepted accepted_by(const proven_path *proven, const dg_dim_sizes *dims)
{
    const space *own = proven->signature->space;
    sym checked = sym_and(guards_all(&proven->guards.kept), guards_all(&proven->requirements));
    accepted found = {sym_and(guards_all(&own->declared), checked),
                      ARENA_ARRAY(scratch(), traced_dim, dims->count)};
    for (int i = 0; i < dims->count; i++) {
        const dim *each = space_find_dim(own, dims->dims[i]);
        int id = each ? sym_as_symbol(each->symbol)->id : proven->example.count;
        found.dims[i] = id < proven->example.count
                            ? (traced_dim){each->symbol, proven->example.items[id]}
                            : (traced_dim){.example = -1};
    }
    return found;
}

static bool are_equal(const accepted *variants, int count, int a, int b)
{
    for (int id = 0; id < count; id++) {
        const traced_dim *dims = variants[id].dims;
        if (dims[a].example < 0 || dims[a].example != dims[b].example ||
            !sym_entails(variants[id].where, sym_eq(dims[a].size, dims[b].size)))
            return false;
    }
    return count > 0;
}

static dim_usage usage_alone(const accepted *variants, int count, int index)
{
    dim_usage found = {index, .latest = -1, .largest = -1};
    for (int id = 0; id < count; id++) {
        traced_dim own = variants[id].dims[index];
        if (own.example < 0)
            continue;
        found.varies = found.varies || (found.latest >= 0 && found.latest != own.example) ||
                       !sym_entails(variants[id].where, sym_eq(own.size, sym_const(own.example)));
        found.latest = own.example;
        found.largest = int_max(found.largest, own.example);
    }
    return found;
}

const dim_usage *dim_usage_of(const dg_function *function, const dg_dim_sizes *dims)
{
    int count = function->variants.count;
    accepted *variants = ARENA_ARRAY(scratch(), accepted, count);
    for (int id = 0; id < count; id++)
        variants[id] = accepted_by(&function->variants.items[id]->proven, dims);
    dim_usage *usage = ARENA_ARRAY(scratch(), dim_usage, dims->count);
    for (int i = 0; i < dims->count; i++) {
        usage[i] = usage_alone(variants, count, i);
        /* Only dims that vary are grouped, since constants are equal only by chance. */
        for (int other = 0; usage[i].varies && other < i && usage[i].leader == i; other++)
            if (usage[other].leader == other && are_equal(variants, count, other, i))
                usage[i].leader = other;
    }
    return usage;
}
