#include "base/map.h"

#include <string.h>

typedef struct map_entry {
    uint64_t hash;
    void *value;
    size_t bytes;
    char key[];
} map_entry;

static map_entry **find_slot(const map *table, uint64_t hash, const void *key, size_t bytes)
{
    for (size_t i = hash;; i++) {
        map_entry **slot = &table->slots[i & (table->capacity - 1)];
        const map_entry *entry = *slot;
        if (!entry || (entry->hash == hash && entry->bytes == bytes &&
                       (bytes == 0 || memcmp(entry->key, key, bytes) == 0)))
            return slot;
    }
}

static void grow(arena *owner, map *table)
{
    map grown = {.capacity = table->capacity ? 4 * table->capacity : 16, .count = table->count};
    grown.slots = ARENA_ARRAY(owner, map_entry *, grown.capacity);
    for (size_t i = 0; i < table->capacity; i++) {
        map_entry *entry = table->slots[i];
        if (entry)
            *find_slot(&grown, entry->hash, entry->key, entry->bytes) = entry;
    }
    *table = grown;
}

void *map_get(const map *table, const void *key, size_t bytes)
{
    if (table->count == 0)
        return NULL;
    const map_entry *entry = *find_slot(table, hash_bytes(key, bytes), key, bytes);
    return entry ? entry->value : NULL;
}

void **map_at(arena *owner, map *table, const void *key, size_t bytes)
{
    if (2 * table->count >= table->capacity)
        grow(owner, table);
    uint64_t hash = hash_bytes(key, bytes);
    map_entry **slot = find_slot(table, hash, key, bytes);
    if (!*slot) {
        map_entry *entry = arena_alloc(owner, 1, sizeof *entry + bytes);
        entry->hash = hash;
        entry->bytes = bytes;
        if (bytes)
            memcpy(entry->key, key, bytes);
        *slot = entry;
        table->count++;
    }
    return &(*slot)->value;
}

void *map_get_string(const map *table, const char *key)
{
    return map_get(table, key, strlen(key));
}

void *map_get_pointer(const map *table, const void *key)
{
    return map_get(table, (const void *)&key, sizeof key);
}

void **map_at_string(arena *owner, map *table, const char *key)
{
    return map_at(owner, table, key, strlen(key));
}

void **map_at_pointer(arena *owner, map *table, const void *key)
{
    return map_at(owner, table, (const void *)&key, sizeof key);
}

bool map_add(arena *owner, map *set, const void *key, size_t bytes)
{
    void **slot = map_at(owner, set, key, bytes);
    bool is_new = !*slot;
    *slot = set;
    return is_new;
}

bool map_add_string(arena *owner, map *set, const char *key)
{
    return map_add(owner, set, key, strlen(key));
}

bool map_add_pointer(arena *owner, map *set, const void *key)
{
    return map_add(owner, set, (const void *)&key, sizeof key);
}
