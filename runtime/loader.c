#include "runtime/loader.h"

#include <elf.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "base/build_id.h"
#include "base/error.h"
#include "base/memory.h"
#include "runtime/abi.h"
#include "runtime/relocate.h"

#define MAX_SECTION_ALIGNMENT 4096

/* The C library functions that compiled code may call. Kernels call some by name, and LLVM emits
 * calls to the others where a target lacks an instruction. */
#define IMPORT(name) {#name, (any_function)(name)}
static const struct {
    const char *name;
    any_function address;
} imports[] = {
    IMPORT(sin),   IMPORT(cos),  IMPORT(tanh),  IMPORT(erf),    IMPORT(pow),    IMPORT(fmod),
    IMPORT(sinf),  IMPORT(cosf), IMPORT(fmodf), IMPORT(floor),  IMPORT(floorf), IMPORT(ceil),
    IMPORT(ceilf), IMPORT(rint), IMPORT(rintf), IMPORT(memset), IMPORT(memcpy),
};

typedef struct mapping {
    char *start;
    size_t bytes;
} mapping;

typedef struct loader {
    const char *object;
    size_t object_bytes;
    size_t section_count;
    const Elf64_Shdr *sections;
    const Elf64_Shdr *symbol_table;
    size_t *offsets; /* Of each section in the image; 0 if it is not loaded. */
    mapping *image;  /* A jump to each import, then the sections. */
} loader;

static void expect(bool holds, const char *fault)
{
    if (!holds)
        raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: %s", fault);
}

static const void *object_range(const loader *load, uint64_t offset, uint64_t bytes)
{
    expect(offset <= load->object_bytes && bytes <= load->object_bytes - offset, "it is cut short");
    return load->object + offset;
}

static const Elf64_Shdr *section_at(const loader *load, size_t index)
{
    expect(index < load->section_count, "a section is missing");
    return &load->sections[index];
}

static const char *section_data(const loader *load, const Elf64_Shdr *section)
{
    return object_range(load, section->sh_offset, section->sh_size);
}

static void read_sections(loader *load)
{
    Elf64_Ehdr header;
    memcpy(&header, object_range(load, 0, sizeof header), sizeof header);
    expect(memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64 &&
               header.e_type == ET_REL && header.e_shentsize == sizeof(Elf64_Shdr),
           "it is not a relocatable ELF object");
    expect(header.e_machine == RT_ELF_MACHINE, "it is for another kind of machine");
    size_t table_bytes = header.e_shnum * sizeof(Elf64_Shdr);
    load->section_count = header.e_shnum;
    load->sections =
        arena_copy(scratch(), object_range(load, header.e_shoff, table_bytes), table_bytes);
}

/* Returns the size of the image. */
static size_t place_sections(loader *load)
{
    load->offsets = ARENA_ARRAY(scratch(), size_t, load->section_count);
    size_t end = (size_t)COUNT_OF(imports) * RT_JUMP_BYTES;
    for (size_t i = 0; i < load->section_count; i++) {
        const Elf64_Shdr *section = &load->sections[i];
        if (section->sh_type == SHT_SYMTAB)
            load->symbol_table = section;
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC))
            continue;
        expect(!(section->sh_flags & SHF_WRITE), "it has writable data");
        expect(section->sh_addralign <= MAX_SECTION_ALIGNMENT,
               "a section's alignment is too large");
        (void)section_data(load, section);
        size_t alignment = section->sh_addralign ? section->sh_addralign : 1;
        load->offsets[i] = (end + alignment - 1) / alignment * alignment;
        end = load->offsets[i] + section->sh_size;
    }
    return end;
}

static size_t symbol_count(const loader *load)
{
    return load->symbol_table ? load->symbol_table->sh_size / sizeof(Elf64_Sym) : 0;
}

static Elf64_Sym symbol_at(const loader *load, size_t index)
{
    expect(index < symbol_count(load), "a symbol is missing");
    Elf64_Sym symbol;
    memcpy(&symbol, section_data(load, load->symbol_table) + index * sizeof symbol, sizeof symbol);
    return symbol;
}

static const char *symbol_name(const loader *load, Elf64_Sym symbol)
{
    const Elf64_Shdr *names = section_at(load, load->symbol_table->sh_link);
    const char *text = section_data(load, names);
    expect(symbol.st_name < names->sh_size && text[names->sh_size - 1] == 0, "a name is missing");
    return text + symbol.st_name;
}

static char *symbol_address(const loader *load, Elf64_Sym symbol)
{
    if (symbol.st_shndx != SHN_UNDEF) {
        expect(symbol.st_value <= section_at(load, symbol.st_shndx)->sh_size &&
                   load->offsets[symbol.st_shndx] != 0,
               "a symbol lies outside the code and constants");
        return load->image->start + load->offsets[symbol.st_shndx] + symbol.st_value;
    }
    const char *name = symbol_name(load, symbol);
    for (int i = 0; i < COUNT_OF(imports); i++)
        if (strcmp(name, imports[i].name) == 0)
            return load->image->start + (size_t)i * RT_JUMP_BYTES;
    raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: it needs the function %s", name);
}

static void relocate_section(const loader *load, const Elf64_Shdr *table)
{
    const Elf64_Shdr *section = section_at(load, table->sh_info);
    if (load->offsets[table->sh_info] == 0)
        return;
    for (size_t i = 0; i < table->sh_size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela entry;
        memcpy(&entry, section_data(load, table) + i * sizeof entry, sizeof entry);
        expect(section->sh_size >= sizeof(uint32_t) &&
                   entry.r_offset <= section->sh_size - sizeof(uint32_t),
               "a relocation lies outside its section");
        char *symbol = symbol_address(load, symbol_at(load, ELF64_R_SYM(entry.r_info)));
        char *address = load->image->start + load->offsets[table->sh_info] + entry.r_offset;
        expect(rt_relocate(ELF64_R_TYPE(entry.r_info), address,
                           (uintptr_t)symbol + (uintptr_t)entry.r_addend),
               "a relocation is of an unknown kind");
    }
}

static void fill_image(const loader *load)
{
    for (int i = 0; i < COUNT_OF(imports); i++)
        rt_write_jump(load->image->start + (size_t)i * RT_JUMP_BYTES,
                      (uintptr_t)imports[i].address);
    for (size_t i = 0; i < load->section_count; i++)
        if (load->offsets[i] != 0)
            memcpy(load->image->start + load->offsets[i], section_data(load, &load->sections[i]),
                   load->sections[i].sh_size);
    for (size_t i = 0; i < load->section_count; i++)
        if (load->sections[i].sh_type == SHT_RELA)
            relocate_section(load, &load->sections[i]);
}

static char *find_entry(const loader *load)
{
    for (size_t i = 0; i < symbol_count(load); i++) {
        Elf64_Sym symbol = symbol_at(load, i);
        if (strcmp(symbol_name(load, symbol), RT_ENTRY_NAME) == 0)
            return symbol_address(load, symbol);
    }
    raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: it has no entry");
}

static void unmap(void *context)
{
    mapping *image = context;
    if (image->start)
        (void)munmap(image->start, image->bytes);
    memory_free(image);
}

rt_buffer *rt_load_object(const void *object, size_t bytes)
{
    CATCH(frame)
        raise_again();
    loader load = {.object = object, .object_bytes = bytes};
    read_sections(&load);
    size_t image_bytes = place_sections(&load);

    load.image = memory_alloc(sizeof *load.image);
    arena_defer(scratch(), unmap, load.image);
    char *start =
        mmap(NULL, image_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        raise_error(DG_ERROR_MEMORY, "out of memory: compiled code could not be mapped");
    *load.image = (mapping){start, image_bytes};
    fill_image(&load);
    if (mprotect(start, image_bytes, PROT_READ | PROT_EXEC) != 0)
        raise_error(DG_ERROR_DEVICE, "the system does not let compiled code run: %s",
                    strerror(errno));
    __builtin___clear_cache(start, start + image_bytes);

    rt_buffer *code = rt_buffer_wrap(find_entry(&load), 0, unmap, load.image);
    arena_undefer(scratch(), load.image);
    return code;
}

rt_guard_fn rt_load_guards(arena *owner, file_bytes object)
{
    rt_buffer *code = rt_buffer_defer(owner, rt_load_object(object.data, object.size));
    rt_guard_fn function = NULL;
    memcpy((void *)&function, (const void *)&code->data, sizeof function);
    return function;
}
