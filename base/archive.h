/* A checksummed file of numbers, strings and blobs. Each function writes the value that it is given
 * or reads into it, so that one description of a format serves both ways. */
#ifndef DIMGUARD_BASE_ARCHIVE_H
#define DIMGUARD_BASE_ARCHIVE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/file.h"

typedef struct archive archive;

/* Of the fields, and of all that saved code relies on. docs/compatibility.md says how to raise it.
 */
#define ARCHIVE_VERSION 3

#define ARCHIVE_SIGNATURE "DIMGUARD"

/* Blobs are not copied: they must stay until archive_save. */
archive *archive_for_writing(arena *owner);
void archive_save(archive *io, const char *path);
void archive_save_as(archive *io, const char *path, file_manner manner);

/* What is read is the arena's, and blobs point into the contents. A file that is cut or changed
 * raises DG_ERROR_DAMAGED, and one of a newer version DG_ERROR_UNSUPPORTED. */
archive *archive_for_reading(arena *owner, file_bytes contents, const char *path);

/* Reads on from where `io` is, without moving it, into another arena. */
archive *archive_continue(arena *owner, const archive *io);

bool archive_is_reading(const archive *io);

/* The format of the file that is read or written. */
int64_t archive_version(const archive *io);

/* Where what is read lies, and so where anything that it is made to point to must. */
arena *archive_arena(const archive *io);

/* Writes the value and returns it, or returns the one that it reads. */
int64_t archive_number(archive *io, int64_t value);

/* For an integer, bool or enum of any type. Writing leaves the field untouched. */
#define ARCHIVE_NUMBER(io, field)                                                                  \
    (archive_is_reading(io) ? (void)((field) = (__typeof__(field))archive_number(io, 0))           \
                            : (void)archive_number(io, (int64_t)(field)))

/* For one that is from 0 up and below `count`. */
#define ARCHIVE_INDEX(io, field, count)                                                            \
    (ARCHIVE_NUMBER(io, field), archive_expect_index(io, (int64_t)(field), count))
void archive_expect_index(const archive *io, int64_t index, int64_t count);

/* NULL stays NULL. */
void archive_string(archive *io, const char **string);

/* For a string that is never NULL. */
void archive_name(archive *io, const char **string);

/* Aligned to MEMORY_ALIGNMENT in the file. The same blob is stored once. */
void archive_blob(archive *io, const void **data, size_t *bytes);

/* Passes the count, and gives the items for the caller to pass one by one: those at `*items`, which
 * when reading are new and zeroed. */
void *archive_array(archive *io, void *items, int *count, size_t item_size);
#define ARCHIVE_ARRAY(io, type, items, count)                                                      \
    ((type *)archive_array(io, (void *)&(items), &(count), sizeof(type)))

#define ARCHIVE_VEC(io, type, vec) ARCHIVE_ARRAY(io, type, (vec).items, (vec).count)

/* When reading, the place receives a new zeroed struct. */
#define ARCHIVE_POINTEE(io, type, place)                                                           \
    ((type *)archive_pointee(io, (void *)&(place), sizeof(type)))
void *archive_pointee(archive *io, void *place, size_t size);

/* When reading, raises DG_ERROR_DAMAGED unless what was read makes sense. */
void archive_expect(const archive *io, bool holds);

void archive_sizes(archive *io, const int64_t **items, int *count);
void archive_ints(archive *io, const int **items, int *count);
void archive_indices(archive *io, const int **items, int *count, int limit);
void archive_strings(archive *io, const char *const **items, int *count);

#endif
