#include "base/build_id.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>

typedef struct search {
    uintptr_t address;
    digest found;
} search;

static file_bytes segment_of(const struct dl_phdr_info *object, int index)
{
    uintptr_t start = object->dlpi_addr + object->dlpi_phdr[index].p_vaddr;
    file_bytes segment = {.size = object->dlpi_phdr[index].p_filesz};
    memcpy((void *)&segment.data, &start, sizeof start);
    return segment;
}

static size_t padded(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) / alignment * alignment;
}

static bool find_in_notes(file_bytes notes, size_t alignment, digest *found)
{
    for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= notes.size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes.data + offset, sizeof note);
        size_t contents = padded(offset + sizeof note + note.n_namesz, alignment);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU") {
            *found = hash_of(notes.data + contents, note.n_descsz);
            return true;
        }
        offset = padded(contents + note.n_descsz, alignment);
    }
    return false;
}

/* Hashes the GNU build ID, or else each read-only segment in turn. */
static digest digest_of_object(const struct dl_phdr_info *object)
{
    digest hashes[2] = {0};
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type == PT_NOTE &&
            find_in_notes(segment_of(object, i), header->p_align == 8 ? 8 : 4, hashes))
            return hashes[0];
    }
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_LOAD || (object->dlpi_phdr[i].p_flags & PF_W))
            continue;
        file_bytes segment = segment_of(object, i);
        hashes[1] = hash_parts(&segment, 1);
        hashes[0] = hash_of(hashes, sizeof hashes);
    }
    return hashes[0];
}

static int check_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    search *query = context;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        file_bytes segment = segment_of(object, i);
        if (object->dlpi_phdr[i].p_type == PT_LOAD &&
            query->address - (uintptr_t)segment.data < segment.size) {
            query->found = digest_of_object(object);
            return 1;
        }
    }
    return 0;
}

digest build_id_of(any_function member)
{
    search query = {.address = (uintptr_t)member};
    dl_iterate_phdr(check_object, &query);
    return query.found;
}
