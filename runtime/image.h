/* Programs in an archive. */
#ifndef DIMGUARD_RUNTIME_IMAGE_H
#define DIMGUARD_RUNTIME_IMAGE_H

#include "base/archive.h"
#include "base/map.h"
#include "runtime/program.h"

/* Writes or reads steps with their operands. */
void rt_pass_steps(archive *io, const rt_step **items, int *count, const int **operands);

void rt_program_write(archive *io, const rt_program *program);

/* What the programs that are read from one archive share. Set all but `loaded` to start one. */
typedef struct rt_image_reader {
    arena *owner;     /* It and the archive's memory must outlive the programs. */
    rt_buffer *shelf; /* Of runtime/workspace.h. */
    map loaded;       /* Code, by where its object lies. */
} rt_image_reader;

rt_program *rt_program_read(archive *io, rt_image_reader *reader);

#endif
