/* Hash maps from byte strings to pointers, in an arena. A zeroed one is empty. */
#ifndef DIMGUARD_BASE_MAP_H
#define DIMGUARD_BASE_MAP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/hash.h"

typedef struct map {
    struct map_entry **slots;
    size_t capacity;
    size_t count;
} map;

/* The key's value, or NULL. */
void *map_get(const map *table, const void *key, size_t bytes);
void *map_get_string(const map *table, const char *key);
void *map_get_pointer(const map *table, const void *key);

/* The address of the key's value, which starts as NULL and never moves. The key is copied. */
void **map_at(arena *owner, map *table, const void *key, size_t bytes);
void **map_at_string(arena *owner, map *table, const char *key);
void **map_at_pointer(arena *owner, map *table, const void *key);

/* For a map that is used as a set: adds the key, and says whether it was new. */
bool map_add(arena *owner, map *set, const void *key, size_t bytes);
bool map_add_string(arena *owner, map *set, const char *key);
bool map_add_pointer(arena *owner, map *set, const void *key);

#endif
