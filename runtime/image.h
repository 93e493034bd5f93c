/* Serialises programs to and from an archive. */
#ifndef DIMGUARD_RUNTIME_IMAGE_H
#define DIMGUARD_RUNTIME_IMAGE_H

#include "base/archive.h"
#include "base/map.h"
#include "runtime/program.h"

/* Writes or reads steps with their operands. */
void rt_serialize_steps(archive *io, const rt_step **items, int *count, const int **operands);

void rt_program_write(archive *io, const rt_program *program);

/* State shared by the programs read from one archive. Initialise every field but `loaded`. */
typedef struct rt_image_reader {
    arena *owner;           /* Like the archive's memory, it must outlive the programs. */
    rt_buffer *buffer_pool; /* See runtime/workspace.h. */
    map loaded;             /* Loaded code, by the address of its object file. */
} rt_image_reader;

rt_program *rt_program_read(archive *io, rt_image_reader *reader);

#endif
