/* Named arrays: a folder of NAME.npy files, an .npz file, or one .npy file. Names come from listing
 * the contents, so that a name from a model is never used as a path. */
#ifndef DIMGUARD_TOOLS_IO_ARRAY_SET_H
#define DIMGUARD_TOOLS_IO_ARRAY_SET_H

#include "base/file.h"
#include "base/vec.h"
#include "runtime/tensor.h"

typedef struct array_entry {
    const char *name;
    const char *origin; /* Its file, or its place in the archive. */
    int64_t member;     /* Its index in the archive. */
} array_entry;

typedef struct array_set {
    VEC(array_entry) entries;
    struct zip *archive;
    bool is_folder;
    file_bytes contents; /* Unless it is a folder. */
} array_set;

/* Reads no array yet. The set lasts as long as the arena. */
array_set array_set_open(arena *owner, const char *path);

/* The entry with this name, or NULL. Raises if there are two. */
const array_entry *array_set_find(const array_set *set, const char *name);

/* A contiguous array whose buffer the arena holds. */
rt_tensor array_set_read(arena *owner, const array_set *set, const array_entry *entry);

#endif
