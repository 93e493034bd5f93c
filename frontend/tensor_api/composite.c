/* Composite tensors: wrappers around named parts. */
#include <string.h>

#include "base/error.h"
#include "frontend/tensor/tensor.h"

dg_tensor *dg_composite(const char *const *names, dg_tensor *const *parts, int count)
{
    CATCH(frame)
        return tensor_poison();
    if (count < 1 || !names || !parts)
        raise_error(DG_ERROR_ARGUMENT, "a composite tensor needs at least one named part");
    tensor_part *list = ARENA_ARRAY(scratch(), tensor_part, count);
    map seen = {0};
    for (int i = 0; i < count; i++) {
        tensor_expect_on_cpu(parts[i]);
        if (!names[i] || map_get_string(&seen, names[i]))
            raise_error(DG_ERROR_ARGUMENT, "part %d of a composite needs a name of its own", i);
        *map_at_string(scratch(), &seen, names[i]) = parts[i];
        list[i] = (tensor_part){names[i], parts[i]};
    }
    return tensor_new_composite(list, count);
}

dg_tensor *dg_part_at(const char *where, dg_tensor *composite, const char *name)
{
    CATCH(frame)
        return tensor_poison();
    frame.where = where;
    tensor_expect_valid(composite);
    for (int i = 0; name && i < composite->part_count; i++) {
        if (strcmp(composite->parts[i].name, name) == 0)
            return composite->parts[i].tensor;
    }
    raise_error(DG_ERROR_ARGUMENT, "the tensor has no part named '%s'", name ? name : "");
}
