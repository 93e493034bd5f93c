#include "base/archive.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/file_kind.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vec.h"

/* The blobs follow the header, and the fields follow the blobs. */
typedef struct header {
    char signature[8];
    uint64_t version;
    uint64_t blob_bytes;
    uint64_t field_bytes;
    uint64_t checksum; /* The low half of XXH128 of the whole file, with this field as 0. */
    uint64_t reserved[3];
} header;

_Static_assert(sizeof(header) == MEMORY_ALIGNMENT, "the first blob is aligned");

struct archive {
    arena *owner;
    int64_t version;
    const char *path; /* Set only when reading, as are `blobs` and `unread`. */
    file_bytes blobs;
    file_bytes unread;

    text fields;
    VEC(file_bytes) parts; /* A slot for the header, and then the blobs with their padding. */
    map blob_offsets;      /* Keyed by a blob's address and size. */
    uint64_t blob_bytes;
};

static bool has_signature(file_bytes contents)
{
    return contents.size >= strlen(ARCHIVE_SIGNATURE) &&
           memcmp(contents.data, ARCHIVE_SIGNATURE, strlen(ARCHIVE_SIGNATURE)) == 0;
}

bool archive_is_reading(const archive *io)
{
    return io->path != NULL;
}

int64_t archive_version(const archive *io)
{
    return io->version;
}

arena *archive_arena(const archive *io)
{
    return io->owner;
}

static uint64_t checksum_of(const file_bytes *parts, int count)
{
    return hash_parts(parts, count).low;
}

archive *archive_for_writing(arena *owner)
{
    archive *io = ARENA_NEW(owner, archive);
    io->owner = io->fields.owner = owner;
    io->version = ARCHIVE_VERSION;
    VEC_PUSH(owner, &io->parts, (file_bytes){0});
    return io;
}

void archive_save_as(archive *io, const char *path, file_write_mode write_mode)
{
    header *head = ARENA_NEW(io->owner, header);
    memcpy(head->signature, ARCHIVE_SIGNATURE, sizeof head->signature);
    head->version = ARCHIVE_VERSION;
    head->blob_bytes = io->blob_bytes;
    head->field_bytes = io->fields.length;
    io->parts.items[0] = (file_bytes){(const unsigned char *)head, sizeof *head};
    VEC_PUSH(io->owner, &io->parts,
             (file_bytes){(const unsigned char *)text_string(&io->fields), io->fields.length});
    head->checksum = checksum_of(io->parts.items, io->parts.count);
    file_write_as(path, io->parts.items, io->parts.count, write_mode);
}

void archive_save(archive *io, const char *path)
{
    archive_save_as(io, path, FILE_DURABLE);
}

static void expect_intact(const archive *io, bool holds, const char *problem)
{
    if (!holds)
        raise_at(NULL, DG_ERROR_DAMAGED, "%s is not a whole artifact: %s", io->path, problem);
}

archive *archive_for_reading(arena *owner, file_bytes contents, const char *path)
{
    archive *io = ARENA_NEW(owner, archive);
    *io = (archive){.owner = owner, .path = path};
    header head;
    if (!has_signature(contents))
        file_expect_no_other_kind(contents, path, "an artifact");
    expect_intact(io, has_signature(contents), "it does not start as one does");
    expect_intact(io, contents.size >= sizeof head, "it is cut short");
    memcpy(&head, contents.data, sizeof head);
    if (head.version > ARCHIVE_VERSION)
        raise_at(NULL, DG_ERROR_UNSUPPORTED,
                 "%s has format version %" PRIu64 ", and this build reads up to %d", path,
                 head.version, ARCHIVE_VERSION);
    file_bytes body = {contents.data + sizeof head, contents.size - sizeof head};
    expect_intact(io,
                  head.blob_bytes <= body.size && head.field_bytes == body.size - head.blob_bytes,
                  "its length is not the one that it states");
    uint64_t stated = head.checksum;
    head.checksum = 0;
    file_bytes parts[] = {{(const unsigned char *)&head, sizeof head}, body};
    expect_intact(io, checksum_of(parts, COUNT_OF(parts)) == stated, "its checksum does not match");
    io->version = (int64_t)head.version;
    io->blobs = (file_bytes){body.data, head.blob_bytes};
    io->unread = (file_bytes){body.data + head.blob_bytes, head.field_bytes};
    return io;
}

archive *archive_clone_reader(arena *owner, const archive *io)
{
    archive *copy = ARENA_COPY(owner, archive, io, 1);
    copy->owner = owner;
    return copy;
}

static const void *consume_bytes(archive *io, uint64_t bytes)
{
    expect_intact(io, bytes <= io->unread.size, "its fields end early");
    const unsigned char *start = io->unread.data;
    io->unread = (file_bytes){start + bytes, io->unread.size - bytes};
    return start;
}

int64_t archive_number(archive *io, int64_t value)
{
    if (archive_is_reading(io))
        memcpy(&value, consume_bytes(io, sizeof value), sizeof value);
    else
        text_add_bytes(&io->fields, &value, sizeof value);
    return value;
}

void archive_string(archive *io, const char **string)
{
    bool writes = !archive_is_reading(io);
    int64_t length = archive_number(io, writes && *string ? (int64_t)strlen(*string) : -1);
    if (writes)
        text_add(&io->fields, *string ? *string : "");
    else
        *string = length < 0 ? NULL
                             : arena_strndup(io->owner, consume_bytes(io, (uint64_t)length),
                                             (size_t)length);
}

/* Appends the blob unless its address and size were seen before. Returns its offset. */
static uint64_t place_blob(archive *io, file_bytes blob)
{
    static const unsigned char zeros[MEMORY_ALIGNMENT];
    void **offset = map_at(io->owner, &io->blob_offsets, &blob, sizeof blob);
    if (!*offset) {
        *offset = ARENA_COPY(io->owner, uint64_t, &io->blob_bytes, 1);
        size_t padding = (MEMORY_ALIGNMENT - blob.size % MEMORY_ALIGNMENT) % MEMORY_ALIGNMENT;
        VEC_PUSH(io->owner, &io->parts, blob);
        VEC_PUSH(io->owner, &io->parts, (file_bytes){zeros, padding});
        io->blob_bytes += blob.size + padding;
    }
    return *(const uint64_t *)*offset;
}

void archive_blob(archive *io, const void **data, size_t *bytes)
{
    uint64_t offset = archive_is_reading(io) ? 0 : place_blob(io, (file_bytes){*data, *bytes});
    ARCHIVE_NUMBER(io, offset);
    ARCHIVE_NUMBER(io, *bytes);
    if (archive_is_reading(io)) {
        expect_intact(io, offset <= io->blobs.size && *bytes <= io->blobs.size - offset,
                      "a blob lies outside it");
        *data = io->blobs.data + offset;
    }
}

void *archive_array(archive *io, void *items, int *count, size_t item_size)
{
    int64_t length = archive_number(io, *count);
    if (archive_is_reading(io)) {
        expect_intact(io, length >= 0 && length <= INT_MAX && (size_t)length <= io->unread.size,
                      "a list is longer than the file");
        *count = (int)length;
        *(void **)items = arena_alloc(io->owner, (size_t)length, item_size);
    }
    return *(void **)items;
}

void *archive_pointee(archive *io, void *address, size_t size)
{
    if (archive_is_reading(io))
        *(void **)address = arena_alloc(io->owner, 1, size);
    return *(void **)address;
}

void archive_expect(const archive *io, bool holds)
{
    ENSURE(holds || archive_is_reading(io));
    expect_intact(io, holds, "its fields contradict each other");
}

void archive_expect_index(const archive *io, int64_t index, int64_t count)
{
    archive_expect(io, index >= 0 && index < count);
}

void archive_name(archive *io, const char **string)
{
    archive_string(io, string);
    archive_expect(io, *string != NULL);
}

void archive_sizes(archive *io, const int64_t **items, int *count)
{
    int64_t *array = archive_array(io, (void *)items, count, sizeof *array);
    for (int i = 0; i < *count; i++)
        ARCHIVE_NUMBER(io, array[i]);
}

void archive_ints(archive *io, const int **items, int *count)
{
    int *array = archive_array(io, (void *)items, count, sizeof *array);
    for (int i = 0; i < *count; i++)
        ARCHIVE_NUMBER(io, array[i]);
}

void archive_indices(archive *io, const int **items, int *count, int limit)
{
    archive_ints(io, items, count);
    for (int i = 0; i < *count; i++)
        archive_expect_index(io, (*items)[i], limit);
}

void archive_strings(archive *io, const char *const **items, int *count)
{
    const char **array = (const char **)archive_array(io, (void *)items, count, sizeof *array);
    for (int i = 0; i < *count; i++)
        archive_string(io, &array[i]);
}
