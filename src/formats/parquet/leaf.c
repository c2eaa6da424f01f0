/* Every field is optional except a map's key. Lists and maps take the standard three levels. */
#include "formats/parquet/leaf.h"

#include <assert.h>

/* The numbers in these enums, and the field ids below, are parquet.thrift's. */
enum repetition {
    REQUIRED,
    OPTIONAL,
    REPEATED
};

enum converted {
    CONVERTED_NONE = -1,
    CONVERTED_UTF8 = 0,
    CONVERTED_MAP = 1,
    CONVERTED_LIST = 3,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE = 6,
    CONVERTED_TIME_MICROS = 8,
    CONVERTED_TIMESTAMP_MILLIS = 9,
    CONVERTED_TIMESTAMP_MICROS = 10,
    CONVERTED_UINT_8 = 11,
    CONVERTED_UINT_16 = 12,
    CONVERTED_UINT_32 = 13,
    CONVERTED_UINT_64 = 14,
    CONVERTED_INT_8 = 15,
    CONVERTED_INT_16 = 16,
    CONVERTED_INT_32 = 17,
    CONVERTED_INT_64 = 18,
    CONVERTED_JSON = 19,
    CONVERTED_INTERVAL = 21,
};

enum logical {
    LOGICAL_NONE = 0,
    LOGICAL_STRING = 1,
    LOGICAL_MAP = 2,
    LOGICAL_LIST = 3,
    LOGICAL_DECIMAL = 5,
    LOGICAL_DATE = 6,
    LOGICAL_TIME = 7,
    LOGICAL_TIMESTAMP = 8,
    LOGICAL_INTEGER = 10,
    LOGICAL_JSON = 12,
    LOGICAL_UUID = 14,
    LOGICAL_GEOMETRY = 17,
};

enum unit {
    MILLIS = 1,
    MICROS = 2,
    NANOS = 3
};

static const struct mapping {
    enum pq_physical physical;
    enum converted converted;
    enum logical logical;
    enum unit unit;
    bool utc;
} mappings[TYPE_ID_COUNT] = {
    [TYPE_BOOLEAN] = {PQ_BOOLEAN, CONVERTED_NONE},
    [TYPE_INT8] = {PQ_INT32, CONVERTED_INT_8, LOGICAL_INTEGER},
    [TYPE_INT16] = {PQ_INT32, CONVERTED_INT_16, LOGICAL_INTEGER},
    [TYPE_INT32] = {PQ_INT32, CONVERTED_INT_32, LOGICAL_INTEGER},
    [TYPE_INT64] = {PQ_INT64, CONVERTED_INT_64, LOGICAL_INTEGER},
    [TYPE_UINT8] = {PQ_INT32, CONVERTED_UINT_8, LOGICAL_INTEGER},
    [TYPE_UINT16] = {PQ_INT32, CONVERTED_UINT_16, LOGICAL_INTEGER},
    [TYPE_UINT32] = {PQ_INT32, CONVERTED_UINT_32, LOGICAL_INTEGER},
    [TYPE_UINT64] = {PQ_INT64, CONVERTED_UINT_64, LOGICAL_INTEGER},
    [TYPE_FLOAT] = {PQ_FLOAT, CONVERTED_NONE},
    [TYPE_DOUBLE] = {PQ_DOUBLE, CONVERTED_NONE},
    [TYPE_DECIMAL] = {PQ_FIXED_BYTE_ARRAY, CONVERTED_DECIMAL, LOGICAL_DECIMAL},
    [TYPE_DATE] = {PQ_INT32, CONVERTED_DATE, LOGICAL_DATE},
    [TYPE_TIME] = {PQ_INT64, CONVERTED_TIME_MICROS, LOGICAL_TIME, MICROS},
    /* Parquet has no unit of seconds. */
    [TYPE_TIMESTAMP_S] = {PQ_INT64, CONVERTED_TIMESTAMP_MILLIS, LOGICAL_TIMESTAMP, MILLIS},
    [TYPE_TIMESTAMP_MS] = {PQ_INT64, CONVERTED_TIMESTAMP_MILLIS, LOGICAL_TIMESTAMP, MILLIS},
    [TYPE_TIMESTAMP] = {PQ_INT64, CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP, MICROS},
    [TYPE_TIMESTAMP_NS] = {PQ_INT64, CONVERTED_NONE, LOGICAL_TIMESTAMP, NANOS},
    [TYPE_TIMESTAMPTZ] = {PQ_INT64, CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP, MICROS, true},
    [TYPE_INTERVAL] = {PQ_FIXED_BYTE_ARRAY, CONVERTED_INTERVAL},
    [TYPE_UUID] = {PQ_FIXED_BYTE_ARRAY, CONVERTED_NONE, LOGICAL_UUID},
    [TYPE_VARCHAR] = {PQ_BYTE_ARRAY, CONVERTED_UTF8, LOGICAL_STRING},
    [TYPE_JSON] = {PQ_BYTE_ARRAY, CONVERTED_JSON, LOGICAL_JSON},
    [TYPE_BLOB] = {PQ_BYTE_ARRAY, CONVERTED_NONE},
    [TYPE_GEOMETRY] = {PQ_BYTE_ARRAY, CONVERTED_NONE, LOGICAL_GEOMETRY},
    [TYPE_LIST] = {.converted = CONVERTED_LIST, .logical = LOGICAL_LIST},
    [TYPE_MAP] = {.converted = CONVERTED_MAP, .logical = LOGICAL_MAP},
    [TYPE_STRUCT] = {.converted = CONVERTED_NONE},
};

static enum pq_physical physical_of(const struct type *type) {
    if (type->id == TYPE_DECIMAL && type->precision <= 18)
        return type->precision <= 9 ? PQ_INT32 : PQ_INT64;
    return mappings[type->id].physical;
}

static size_t width_of(const struct type *type) {
    switch (physical_of(type)) {
    case PQ_BYTE_ARRAY:
        return 0;
    case PQ_FIXED_BYTE_ARRAY:
        return type->id == TYPE_INTERVAL ? 12 : 16;
    case PQ_INT64:
    case PQ_DOUBLE:
        return 8;
    default:
        return 4;
    }
}

/* A field's place in the file's schema. */
struct node {
    const struct field *field;
    const char *name;
    enum repetition repetition;
};

static struct node child_of(struct node parent, size_t i) {
    const struct field *child = &parent.field->type.children[i];
    if (parent.field->type.id == TYPE_LIST)
        return (struct node){child, "element", OPTIONAL};
    if (parent.field->type.id == TYPE_MAP)
        return (struct node){child, "key_value", REPEATED};
    if (parent.repetition == REPEATED)
        return (struct node){child, i == 0 ? "key" : "value", i == 0 ? REQUIRED : OPTIONAL};
    return (struct node){child, child->name, OPTIONAL};
}

static struct node column_of(const struct schema *schema, size_t i) {
    return (struct node){&schema->fields[i], schema->fields[i].name, OPTIONAL};
}

static size_t count_leaves(const struct field *fields, size_t count) {
    size_t leaves = 0;
    for (size_t i = 0; i < count; i++) {
        const struct type *type = &fields[i].type;
        leaves += type->child_count ? count_leaves(type->children, type->child_count) : 1;
    }
    return leaves;
}

static enum status add_leaf(struct pq_leaves *leaves, struct pq_leaf leaf, struct error *err) {
    enum type_id id = leaf.type->id;
    if (id == TYPE_NULL || id == TYPE_INT128 || id == TYPE_TIME_NS || id == TYPE_TIMETZ)
        return error_set(err, STATUS_UNSUPPORTED, "column \"%s\": no stream has type %s",
                         leaf.path[0], type_name(id));
    const char **path = arena_alloc(&leaves->arena, leaf.path_length, sizeof *path);
    if (!path)
        return error_no_memory(err);
    leaf.path = memcpy(path, leaf.path, leaf.path_length * sizeof *path);
    leaf.physical = physical_of(leaf.type);
    leaf.width = width_of(leaf.type);
    leaves->items[leaves->count++] = leaf;
    return STATUS_OK;
}

/* `above` describes the way down to `node`. */
static enum status find_leaves(struct pq_leaves *leaves, struct node node,
                               const struct pq_leaf *above, struct error *err) {
    struct pq_leaf here = *above;
    here.type = &node.field->type;
    here.path[here.path_length++] = node.name;
    here.max_definition += node.repetition != REQUIRED;
    here.max_repetition += node.repetition == REPEATED;
    leaves->element_count++;
    if (here.type->child_count == 0)
        return add_leaf(leaves, here, err);
    if (here.type->id == TYPE_LIST) {
        here.path[here.path_length++] = "list";
        here.max_definition++;
        here.max_repetition++;
        leaves->element_count++;
    }
    assert(here.depth < COUNT_OF(here.steps));
    here.depth++;
    enum status status = STATUS_OK;
    for (size_t i = 0; !status && i < here.type->child_count; i++) {
        here.steps[here.depth - 1] = (uint16_t)i;
        status = find_leaves(leaves, child_of(node, i), &here, err);
    }
    return status;
}

enum status pq_leaves_init(struct pq_leaves *out, const struct schema *schema, struct error *err) {
    *out = (struct pq_leaves){.element_count = 1};
    if (schema->count == 0)
        return error_set(err, STATUS_UNSUPPORTED, "a Parquet file needs a column");
    size_t count = count_leaves(schema->fields, schema->count);
    if (!(out->items = arena_alloc(&out->arena, count, sizeof *out->items)))
        return error_no_memory(err);
    const char *path[2 * (TYPE_MAX_DEPTH + 2)];
    enum status status = STATUS_OK;
    for (size_t i = 0; !status && i < schema->count; i++) {
        struct pq_leaf root = {.field = i, .path = path};
        status = find_leaves(out, column_of(schema, i), &root, err);
    }
    return status;
}

void pq_leaves_free(struct pq_leaves *leaves) {
    arena_free(&leaves->arena);
}

static void write_logical_type(struct thrift *element, const struct type *type) {
    const struct mapping *mapping = &mappings[type->id];
    struct thrift choice = thrift_struct(element, 10);
    struct thrift detail = thrift_struct(&choice, (int)mapping->logical);
    if (mapping->logical == LOGICAL_DECIMAL) {
        thrift_i32(&detail, 1, type->scale);
        thrift_i32(&detail, 2, type->precision);
    } else if (mapping->logical == LOGICAL_INTEGER) {
        thrift_byte(&detail, 1, (uint8_t)(8 * type_width(type->id)));
        thrift_bool(&detail, 2, mapping->converted >= CONVERTED_INT_8);
    } else if (mapping->unit) {
        thrift_bool(&detail, 1, mapping->utc);
        struct thrift unit = thrift_struct(&detail, 2);
        thrift_empty_struct(&unit, (int)mapping->unit);
        thrift_end(&unit);
    }
    thrift_end(&detail);
    thrift_end(&choice);
}

static void write_element(struct buffer *out, struct node node) {
    const struct type *type = &node.field->type;
    struct thrift element = {out};
    if (type->child_count == 0) {
        thrift_i32(&element, 1, (int32_t)physical_of(type));
        if (physical_of(type) == PQ_FIXED_BYTE_ARRAY)
            thrift_i32(&element, 2, (int32_t)width_of(type));
    }
    thrift_i32(&element, 3, (int32_t)node.repetition);
    thrift_binary(&element, 4, bytes_of_string(node.name));
    if (type->child_count > 0)
        thrift_i32(&element, 5, (int32_t)type->child_count);
    if (mappings[type->id].converted != CONVERTED_NONE)
        thrift_i32(&element, 6, mappings[type->id].converted);
    if (type->id == TYPE_DECIMAL) {
        thrift_i32(&element, 7, type->scale);
        thrift_i32(&element, 8, type->precision);
    }
    if (node.field->id != 0 && node.repetition != REPEATED)
        thrift_i32(&element, 9, (int32_t)node.field->id);
    if (mappings[type->id].logical != LOGICAL_NONE)
        write_logical_type(&element, type);
    thrift_end(&element);
}

static void write_group(struct buffer *out, const char *name, enum repetition repetition,
                        size_t children) {
    struct field group = {.type = {.id = TYPE_STRUCT, .child_count = children}};
    write_element(out, (struct node){&group, name, repetition});
}

static void write_tree(struct buffer *out, struct node node) {
    write_element(out, node);
    if (node.field->type.id == TYPE_LIST)
        write_group(out, "list", REPEATED, 1);
    for (size_t i = 0; i < node.field->type.child_count; i++)
        write_tree(out, child_of(node, i));
}

void pq_schema_write(struct buffer *out, const struct schema *schema) {
    write_group(out, "schema", REQUIRED, schema->count);
    for (size_t i = 0; i < schema->count; i++)
        write_tree(out, column_of(schema, i));
}
