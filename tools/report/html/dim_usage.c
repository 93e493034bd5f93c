#include "tools/report/html/dim_usage.h"

#include "base/error.h"
#include "base/integer.h"
#include "jit/function/function.h"

/* A dim within one variant. */
typedef struct traced_dim {
    sym size;
    int64_t example; /* -1 if the variant lacks the dim. */
} traced_dim;

/* The condition under which a variant accepts a call, and its dims. */
typedef struct variant_domain {
    sym condition;
    sym guards; /* The part of it that only selects the variant. */
    traced_dim *dims;
} variant_domain;

static variant_domain domain_of(const proven_path *proven, const dg_dim_sizes *dims)
{
    const space *dim_space = proven->signature->space;
    sym checked = sym_and(guards_all(&proven->guards.kept), guards_all(&proven->requirements));
    variant_domain domain = {sym_and(guards_all(&dim_space->declared), checked),
                             guards_all(&proven->guards.kept),
                             ARENA_ARRAY(scratch(), traced_dim, dims->count)};
    for (int i = 0; i < dims->count; i++) {
        const dim *named = space_find_dim(dim_space, dims->dims[i]);
        int id = named ? sym_as_symbol(named->symbol)->id : proven->example.count;
        domain.dims[i] = id < proven->example.count
                             ? (traced_dim){named->symbol, proven->example.items[id]}
                             : (traced_dim){.example = -1};
    }
    return domain;
}

static bool are_equal(const variant_domain *variants, int count, int a, int b)
{
    for (int id = 0; id < count; id++) {
        const traced_dim *dims = variants[id].dims;
        if (dims[a].example < 0 || dims[a].example != dims[b].example ||
            !sym_entails(variants[id].condition, sym_eq(dims[a].size, dims[b].size)))
            return false;
    }
    return count > 0;
}

static dim_usage usage_alone(const variant_domain *variants, int count, int index)
{
    dim_usage usage = {index, .latest = -1, .largest = -1};
    for (int id = 0; id < count; id++) {
        traced_dim in_variant = variants[id].dims[index];
        if (in_variant.example < 0)
            continue;
        usage.varies = usage.varies || (usage.latest >= 0 && usage.latest != in_variant.example) ||
                       !sym_entails(variants[id].condition,
                                    sym_eq(in_variant.size, sym_const(in_variant.example)));
        const sym_symbol *symbol = sym_as_symbol(in_variant.size);
        usage.is_guarded |= sym_uses(variants[id].guards, symbol);
        usage.latest = in_variant.example;
        usage.largest = int_max(usage.largest, in_variant.example);
    }
    return usage;
}

const dim_usage *dim_usage_of(const dg_function *function, const dg_dim_sizes *dims)
{
    int count = function->variants.count;
    variant_domain *variants = ARENA_ARRAY(scratch(), variant_domain, count);
    for (int id = 0; id < count; id++)
        variants[id] = domain_of(&function->variants.items[id]->proven, dims);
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
