#include "columnar/match.h"

#include <stdlib.h>

struct field_list {
    const struct field *fields;
    size_t count;
};

/* An open hash table of the target's names, so that wide input in any order stays linear. */
struct name_index {
    struct field_list target;
    int32_t *slots; /* twice as many as fields */
    bool filled;
};

/* The slot that holds `name`, or the empty one where it belongs. */
static int32_t *find_slot(const struct name_index *index, const char *name) {
    uint32_t hash = 2166136261U; /* FNV-1a, blind to the bit that case flips */
    for (const char *c = name; *c; c++)
        hash = (hash ^ ((uint8_t)*c | 0x20)) * 16777619U;
    size_t size = 2 * index->target.count, at = hash % size;
    while (index->slots[at] != MATCH_MISSING &&
           !bytes_is_nocase(bytes_of_string(name), index->target.fields[index->slots[at]].name))
        at = (at + 1) % size;
    return &index->slots[at];
}

static int32_t find_field(struct name_index *index, const char *name, size_t likely) {
    if (likely < index->target.count && strcmp(index->target.fields[likely].name, name) == 0)
        return (int32_t)likely;
    if (index->target.count == 0)
        return MATCH_MISSING;
    for (size_t i = 0; !index->filled && i < index->target.count; i++)
        *find_slot(index, index->target.fields[i].name) = (int32_t)i;
    index->filled = true;
    return *find_slot(index, name);
}

static enum status match_fields(struct match *match, struct field_list source,
                                struct field_list target, bool members, struct error *err) {
    size_t size = 3 * target.count * sizeof(int32_t);
    match->source_of = target.count <= MATCH_INLINE_FIELDS ? match->inline_storage : malloc(size);
    if (!match->source_of)
        return error_no_memory(err);
    memset(match->source_of, MATCH_MISSING, size);
    struct name_index index = {target, match->source_of + target.count, false};
    bool in_order = members && source.count == target.count;
    for (size_t i = 0; in_order && i < source.count; i++)
        in_order = source.fields[i].name[0] == '\0';

    for (size_t i = 0; i < source.count; i++) {
        const char *name = source.fields[i].name;
        int32_t found = in_order ? (int32_t)i : find_field(&index, name, i);
        if (found == MATCH_MISSING)
            return members
                       ? error_set(err, STATUS_BAD_TYPE, "there is no member \"%s\"", name)
                       : error_set(err, STATUS_NO_COLUMN, "the table has no column \"%s\"", name);
        if (match->source_of[found] != MATCH_MISSING)
            return error_set(err, members ? STATUS_BAD_TYPE : STATUS_INVALID,
                             "%s \"%s\" is given twice", members ? "member" : "column", name);
        match->source_of[found] = (int32_t)i;
    }
    return STATUS_OK;
}

enum status match_columns(struct match *match, const struct schema *source,
                          const struct schema *target, struct error *err) {
    return match_fields(match, (struct field_list){source->fields, source->count},
                        (struct field_list){target->fields, target->count}, false, err);
}

enum status match_members(struct match *match, const struct type *source, const struct type *target,
                          struct error *err) {
    return match_fields(match, (struct field_list){source->children, source->child_count},
                        (struct field_list){target->children, target->child_count}, true, err);
}

void match_free(struct match *match) {
    if (match->source_of != match->inline_storage)
        free(match->source_of);
}
