/* Serialization to a checksummed file of numbers, strings and blobs. Each function writes its
 * argument or reads into it, depending on the archive's direction, so one routine both saves and
 * loads a struct. */
#ifndef DIMGUARD_BASE_ARCHIVE_H
#define DIMGUARD_BASE_ARCHIVE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/file.h"

typedef struct archive archive;

/* The format version: it covers the fields, and the ABI that saved code relies on.
 * CONTRIBUTING.md says how to raise it. */
#define ARCHIVE_VERSION 3

#define ARCHIVE_SIGNATURE "DIMGUARD"

/* Blobs are not copied, so they must stay valid until archive_save. */
archive *archive_for_writing(arena *owner);
void archive_save(archive *io, const char *path);
void archive_save_as(archive *io, const char *path, file_write_mode write_mode);

/* The arena owns what is read, and blobs point into `contents`. A truncated or corrupt file raises
 * DG_ERROR_DAMAGED, and one of a newer version DG_ERROR_UNSUPPORTED. */
archive *archive_for_reading(arena *owner, file_bytes contents, const char *path);

/* A second reader, which starts at the position of `io` and allocates in another arena. */
archive *archive_clone_reader(arena *owner, const archive *io);

bool archive_is_reading(const archive *io);

/* The format version of the file being read or written. */
int64_t archive_version(const archive *io);

/* The arena that owns what is read. Allocate anything that the results point to there too. */
arena *archive_arena(const archive *io);

/* Writes the value and returns it, or returns the one that it reads. */
int64_t archive_number(archive *io, int64_t value);

/* For an integer, bool or enum of any type. Writing leaves the field untouched. */
#define ARCHIVE_NUMBER(io, field)                                                                  \
    (archive_is_reading(io) ? (void)((field) = (__typeof__(field))archive_number(io, 0))           \
                            : (void)archive_number(io, (int64_t)(field)))

/* For a field whose value is in [0, count). */
#define ARCHIVE_INDEX(io, field, count)                                                            \
    (ARCHIVE_NUMBER(io, field), archive_expect_index(io, (int64_t)(field), count))
void archive_expect_index(const archive *io, int64_t index, int64_t count);

/* NULL stays NULL. */
void archive_string(archive *io, const char **string);

/* For a string that is never NULL. */
void archive_name(archive *io, const char **string);

/* Aligned to MEMORY_ALIGNMENT in the file. The same blob is stored once. */
void archive_blob(archive *io, const void **data, size_t *bytes);

/* Serializes the count, and returns the array at `*items` for the caller to serialize item by item.
 * When reading, that array is newly allocated and zeroed. */
void *archive_array(archive *io, void *items, int *count, size_t item_size);
#define ARCHIVE_ARRAY(io, type, items, count)                                                      \
    ((type *)archive_array(io, (void *)&(items), &(count), sizeof(type)))

#define ARCHIVE_VEC(io, type, vec) ARCHIVE_ARRAY(io, type, (vec).items, (vec).count)

/* When reading, sets the pointer to a new zeroed struct. */
#define ARCHIVE_POINTEE(io, type, address)                                                         \
    ((type *)archive_pointee(io, (void *)&(address), sizeof(type)))
void *archive_pointee(archive *io, void *address, size_t size);

/* When reading, raises DG_ERROR_DAMAGED unless the condition holds. */
void archive_expect(const archive *io, bool holds);

/* Each of these serializes a whole array. archive_indices expects items in [0, limit). */
void archive_sizes(archive *io, const int64_t **items, int *count);
void archive_ints(archive *io, const int **items, int *count);
void archive_indices(archive *io, const int **items, int *count, int limit);
void archive_strings(archive *io, const char *const **items, int *count);

#endif
