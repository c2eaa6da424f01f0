/* DuckDB's types and ours. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/aliases.h"
#include "engine/internal.h"

static const duckdb_type counterparts[TYPE_ID_COUNT] = {
    [TYPE_NULL] = DUCKDB_TYPE_SQLNULL,
    [TYPE_BOOLEAN] = DUCKDB_TYPE_BOOLEAN,
    [TYPE_INT8] = DUCKDB_TYPE_TINYINT,
    [TYPE_INT16] = DUCKDB_TYPE_SMALLINT,
    [TYPE_INT32] = DUCKDB_TYPE_INTEGER,
    [TYPE_INT64] = DUCKDB_TYPE_BIGINT,
    [TYPE_UINT8] = DUCKDB_TYPE_UTINYINT,
    [TYPE_UINT16] = DUCKDB_TYPE_USMALLINT,
    [TYPE_UINT32] = DUCKDB_TYPE_UINTEGER,
    [TYPE_UINT64] = DUCKDB_TYPE_UBIGINT,
    [TYPE_INT128] = DUCKDB_TYPE_HUGEINT,
    [TYPE_FLOAT] = DUCKDB_TYPE_FLOAT,
    [TYPE_DOUBLE] = DUCKDB_TYPE_DOUBLE,
    [TYPE_DECIMAL] = DUCKDB_TYPE_DECIMAL,
    [TYPE_DATE] = DUCKDB_TYPE_DATE,
    [TYPE_TIME] = DUCKDB_TYPE_TIME,
    [TYPE_TIME_NS] = DUCKDB_TYPE_TIME_NS,
    [TYPE_TIMETZ] = DUCKDB_TYPE_TIME_TZ,
    [TYPE_TIMESTAMP_S] = DUCKDB_TYPE_TIMESTAMP_S,
    [TYPE_TIMESTAMP_MS] = DUCKDB_TYPE_TIMESTAMP_MS,
    [TYPE_TIMESTAMP] = DUCKDB_TYPE_TIMESTAMP,
    [TYPE_TIMESTAMP_NS] = DUCKDB_TYPE_TIMESTAMP_NS,
    [TYPE_TIMESTAMPTZ] = DUCKDB_TYPE_TIMESTAMP_TZ,
    [TYPE_INTERVAL] = DUCKDB_TYPE_INTERVAL,
    [TYPE_UUID] = DUCKDB_TYPE_UUID,
    [TYPE_VARCHAR] = DUCKDB_TYPE_VARCHAR,
    [TYPE_JSON] = DUCKDB_TYPE_VARCHAR, /* with an alias */
    [TYPE_BLOB] = DUCKDB_TYPE_BLOB,
    [TYPE_LIST] = DUCKDB_TYPE_LIST,
    [TYPE_MAP] = DUCKDB_TYPE_MAP,
    [TYPE_STRUCT] = DUCKDB_TYPE_STRUCT,
    [TYPE_GEOMETRY] = DUCKDB_TYPE_GEOMETRY,
};

static bool is_json(duckdb_logical_type logical) {
    char *alias = duckdb_logical_type_get_alias(logical);
    bool json = alias && strcmp(alias, "JSON") == 0;
    duckdb_free(alias);
    return json;
}

static enum type_alias alias_of(duckdb_logical_type logical) {
    char *name = duckdb_logical_type_get_alias(logical);
    enum type_alias alias = name ? engine_alias_named(name) : ALIAS_NONE;
    duckdb_free(name);
    return alias;
}

/* TYPE_ID_COUNT if nothing of ours holds it. */
static enum type_id nearest_id(duckdb_logical_type logical) {
    duckdb_type id = duckdb_get_type_id(logical);
    switch (id) {
    case DUCKDB_TYPE_VARCHAR:
        return is_json(logical) ? TYPE_JSON : TYPE_VARCHAR;
    case DUCKDB_TYPE_STRING_LITERAL:
    case DUCKDB_TYPE_ENUM:
    case DUCKDB_TYPE_BIT:
    case DUCKDB_TYPE_BIGNUM:
    case DUCKDB_TYPE_UHUGEINT:
    case DUCKDB_TYPE_UNION:
        return TYPE_VARCHAR;
    case DUCKDB_TYPE_ARRAY:
        return TYPE_LIST;
    default:
        break;
    }
    enum type_id ours = TYPE_NULL;
    while (ours < TYPE_ID_COUNT && counterparts[ours] != id)
        ours++;
    return ours;
}

static enum status read_type(duckdb_logical_type logical, size_t depth, struct arena *arena,
                             struct type *out, struct error *err);

static struct field *add_children(struct type *type, size_t count, struct arena *arena) {
    struct field *children = arena_alloc(arena, count, sizeof *children);
    type->child_count = count;
    type->children = children;
    return children;
}

static enum status read_members(duckdb_logical_type logical, size_t depth, struct arena *arena,
                                struct type *out, struct error *err) {
    size_t count = duckdb_struct_type_child_count(logical);
    if (count == 0)
        return error_set(err, STATUS_UNSUPPORTED, "a STRUCT needs at least one member");
    struct field *members = add_children(out, count, arena);
    enum status status = members ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < count; i++) {
        /* The members of ROW(...) have no names, so they get PostgreSQL's. */
        char numbered[24];
        snprintf(numbered, sizeof numbered, "f%zu", i + 1);
        char *name = duckdb_struct_type_child_name(logical, i);
        members[i].name = arena_string(arena, bytes_of_string(name && *name ? name : numbered));
        duckdb_free(name);
        if (!members[i].name)
            return error_no_memory(err);
        status = read_type(duckdb_struct_type_child_type(logical, i), depth, arena,
                           &members[i].type, err);
    }
    return status;
}

static enum status read_element(duckdb_logical_type logical, size_t depth, struct arena *arena,
                                struct type *out, struct error *err) {
    struct field *element = add_children(out, 1, arena);
    if (!element)
        return error_no_memory(err);
    bool map = out->id == TYPE_MAP, array = duckdb_get_type_id(logical) == DUCKDB_TYPE_ARRAY;
    element->name = map ? "key_value" : "element";
    element->not_null = map;
    /* To DuckDB too a MAP is a list of STRUCT(key, value). */
    enum status status = read_type(array ? duckdb_array_type_child_type(logical)
                                         : duckdb_list_type_child_type(logical),
                                   depth, arena, &element->type, err);
    if (!status && map) {
        assert(element->type.children);
        ((struct field *)element->type.children)[0].not_null = true;
    }
    return status;
}

static enum status read_type(duckdb_logical_type logical, size_t depth, struct arena *arena,
                             struct type *out, struct error *err) {
    enum status status = STATUS_OK;
    *out = (struct type){.id = nearest_id(logical), .alias = alias_of(logical)};
    if (depth > TYPE_MAX_DEPTH) {
        status = error_set(err, STATUS_TOO_LARGE, "types nest at most %d deep", TYPE_MAX_DEPTH);
    } else if (out->id == TYPE_ID_COUNT) {
        bool variant = duckdb_get_type_id(logical) == DUCKDB_TYPE_VARIANT;
        status = error_set(err, STATUS_UNSUPPORTED, "%s cannot be returned: cast it to %s",
                           variant ? "VARIANT" : "this type", variant ? "JSON" : "VARCHAR");
    } else if (out->id == TYPE_DECIMAL) {
        out->precision = duckdb_decimal_width(logical);
        out->scale = duckdb_decimal_scale(logical);
    } else if (out->id == TYPE_STRUCT) {
        status = read_members(logical, depth + 1, arena, out, err);
    } else if (type_layout(out->id) == LAYOUT_LIST) {
        status = read_element(logical, depth + 1, arena, out, err);
    }
    duckdb_destroy_logical_type(&logical);
    return status;
}

enum status type_from_duckdb(duckdb_logical_type logical, struct arena *arena, struct type *out,
                             struct error *err) {
    return read_type(logical, 0, arena, out, err);
}

/* A LIST, MAP or STRUCT, given the fields that DuckDB builds it from. */
static duckdb_logical_type make_nested(enum type_id id, const struct field *parts, size_t count) {
    duckdb_logical_type made = NULL;
    duckdb_logical_type *types = calloc(count, sizeof *types);
    const char **names = calloc(count, sizeof *names);
    size_t ready = 0;
    for (; types && names && ready < count; ready++) {
        names[ready] = parts[ready].name;
        if (!(types[ready] = type_to_duckdb(&parts[ready].type)))
            break;
    }
    if (types && names && ready == count)
        made = id == TYPE_LIST  ? duckdb_create_list_type(types[0])
               : id == TYPE_MAP ? duckdb_create_map_type(types[0], types[1])
                                : duckdb_create_struct_type(types, names, count);
    while (ready > 0)
        duckdb_destroy_logical_type(&types[--ready]);
    free(types);
    free(names);
    return made;
}

duckdb_logical_type type_to_duckdb(const struct type *type) {
    if (type->id == TYPE_DECIMAL)
        return duckdb_create_decimal_type(type->precision, type->scale);
    if (type->id == TYPE_MAP)
        return make_nested(TYPE_MAP, type->children[0].type.children, 2);
    if (type->child_count > 0)
        return make_nested(type->id, type->children, type->child_count);
    duckdb_logical_type made = duckdb_create_logical_type(counterparts[type->id]);
    if (type->id == TYPE_JSON)
        duckdb_logical_type_set_alias(made, "JSON");
    else if (type->alias)
        duckdb_logical_type_set_alias(made, engine_alias_name(type->alias));
    return made;
}
