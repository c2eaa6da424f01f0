#include "sql/pg/definitions.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#include "base/quote.h"
#include "engine/aliases.h"
#include "sql/pg/types.h"
#include "sql/syntax/token.h"

/* The build joins the files into this. Being ours, their form is asserted. */
static const uint8_t source[] = {
#include "pg_definitions.inc"
};

/* Static, so that asking whether a name exists cannot fail. */
static struct {
    struct pg_definition definitions[PG_MAX_DEFINITIONS]; /* by schema and name, once read */
    struct pg_column columns[3072];
    char names[48 * KIB];
    size_t definition_count, column_count, names_size;
} all;

static const char *keep_name(struct token token) {
    assert(token.kind == TOKEN_WORD && token.text.size < sizeof all.names - all.names_size);
    char *name = memcpy(all.names + all.names_size, token.text.data, token.text.size);
    all.names_size += token.text.size + 1;
    return name;
}

static bool take(struct bytes *rest, const char *text) {
    struct bytes after = *rest;
    bool found = token_is(token_next(&after), text);
    if (found)
        *rest = after;
    return found;
}

/* Takes what comes before `symbol`, or before the bracket that closes an enclosing one. */
static struct bytes take_until(struct bytes *rest, const char *symbol) {
    const uint8_t *start = rest->data;
    int depth = 0;
    for (struct bytes after = *rest;; *rest = after) {
        struct token token = token_next(&after);
        depth += token_nesting(token);
        if (token.kind == TOKEN_END || depth < 0 || (depth == 0 && token_is(token, symbol)))
            return bytes_of(start, (size_t)(rest->data - start));
    }
}

struct column_text {
    struct token name;
    struct bytes type, value; /* the value is empty where it is NULL */
};

/* Comes after the list's opening bracket. False once it has taken the closing one. */
static bool take_column(struct bytes *rest, struct column_text *out) {
    if (take(rest, ")"))
        return false;
    out->name = token_next(rest);
    out->value = take_until(rest, ",");
    out->type = take_until(&out->value, "=");
    take(&out->value, "=");
    take(rest, ",");
    return true;
}

static uint32_t take_schema(struct bytes *rest) {
    return take(rest, "info") && take(rest, ".") ? PG_INFORMATION_OID : PG_CATALOG_OID;
}

/* Of a relation that was defined earlier. */
static void copy_columns(struct pg_object *relation, struct bytes text) {
    const struct pg_definition *model = all.definitions;
    token_next(&text);
    take(&text, ".");
    for (struct token name = token_next(&text); !token_is(name, model->object.name); model++)
        assert(&model->object < relation);
    relation->columns = model->object.columns;
    relation->column_count = model->object.column_count;
}

static void read_columns(struct pg_object *relation, struct bytes text) {
    if (token_is(token_next(&text), "FROM")) {
        copy_columns(relation, text);
        return;
    }
    relation->columns = &all.columns[all.column_count];
    for (struct column_text column; take_column(&text, &column); relation->column_count++) {
        uint32_t type = pg_builtin_parse(column.type);
        assert(type != 0 && all.column_count < COUNT_OF(all.columns));
        all.columns[all.column_count++] = (struct pg_column){keep_name(column.name), type, -1};
    }
}

static void read_definition(struct pg_definition *definition, struct bytes text) {
    struct pg_object *object = &definition->object;
    if (take(&text, "TABLE"))
        object->kind = take(&text, "FUNCTION") ? PG_KIND_TABLE_MACRO : PG_KIND_TABLE;
    else
        object->kind = token_is(token_next(&text), "VIEW") ? PG_KIND_VIEW : PG_KIND_MACRO;
    object->schema = take_schema(&text);
    object->name = keep_name(token_next(&text));
    if (pg_is_relation(object)) {
        object->oid = (uint32_t)strtoul((const char *)token_next(&text).text.data, NULL, 10);
        read_columns(object, text);
    }
    definition->text = text;
}

static int compare(const void *a, const void *b) {
    const struct pg_object *x = a, *y = b;
    if (x->schema != y->schema)
        return x->schema < y->schema ? -1 : 1;
    if (pg_is_macro(x) != pg_is_macro(y))
        return pg_is_macro(x) ? 1 : -1;
    return strcasecmp(x->name, y->name);
}

static void read_all(void) {
    struct bytes rest = bytes_of(source, sizeof source);
    for (struct bytes text = take_until(&rest, ";"); take(&rest, ";");
         text = take_until(&rest, ";")) {
        assert(all.definition_count < PG_MAX_DEFINITIONS);
        read_definition(&all.definitions[all.definition_count++], text);
    }
    assert(token_next(&rest).kind == TOKEN_END);
    qsort(all.definitions, all.definition_count, sizeof *all.definitions, compare);
}

const struct pg_definition *pg_definitions(size_t *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_all);
    *count = all.definition_count;
    return all.definitions;
}

const struct pg_definition *pg_definition_find(enum pg_schema schema, struct bytes name,
                                               bool function) {
    char text[64] = "";
    if (name.size == 0 || name.size >= sizeof text)
        return NULL;
    struct pg_object wanted = {.kind = function ? PG_KIND_MACRO : PG_KIND_TABLE,
                               .schema = schema == PG_CATALOG ? PG_CATALOG_OID : PG_INFORMATION_OID,
                               .name = memcpy(text, name.data, name.size)};
    size_t count = 0;
    const struct pg_definition *definitions = pg_definitions(&count);
    return bsearch(&wanted, definitions, count, sizeof *definitions, compare);
}

bool pg_has_relation(enum pg_schema schema, struct bytes name) {
    return pg_definition_find(schema, name, false);
}

bool pg_has_function(enum pg_schema schema, struct bytes name) {
    const struct pg_definition *found = pg_definition_find(schema, name, true);
    return found && found->object.kind == PG_KIND_MACRO;
}

bool pg_has_table_function(enum pg_schema schema, struct bytes name) {
    const struct pg_definition *found = pg_definition_find(schema, name, true);
    return found && found->object.kind == PG_KIND_TABLE_MACRO;
}

/* ---- As DuckDB's SQL. ---- */

/* A macro's body is bound where it is called, so every name must be spelled in full. */
static void write_text(struct buffer *sql, struct bytes text) {
    const uint8_t *copied = text.data;
    for (struct token token; (token = token_next(&text)).kind != TOKEN_END;) {
        if (!TOKEN_IS_ANY(token, "pg", "info") || !take(&text, "."))
            continue;
        buffer_add(sql, copied, (size_t)(token.text.data - copied));
        buffer_printf(sql, "%s.",
                      token_is(token, "pg") ? PG_CATALOG_SCHEMA : PG_INFORMATION_SCHEMA);
        copied = text.data;
    }
    buffer_add(sql, copied, (size_t)(text.data - copied));
}

/* What the wire has no type for is text. */
static void write_type(struct buffer *sql, uint32_t oid) {
    struct pg_type type = pg_type_by_oid(oid);
    if (!type.scalar)
        buffer_add_string(sql, "VARCHAR");
    else if (type.scalar->alias != ALIAS_NONE)
        buffer_add_string(sql, engine_alias_name(type.scalar->alias));
    else
        buffer_add_string(sql, oid == OID_NUMERIC ? "DECIMAL(38, 0)" : type_name(type.scalar->id));
    buffer_add_string(sql, type.is_array ? "[]" : "");
}

static void write_query(struct buffer *sql, const struct pg_object *relation, struct bytes text) {
    if (take(&text, "(")) {
        struct column_text column;
        for (size_t i = 0; take_column(&text, &column); i++) {
            buffer_add_string(sql, i > 0 ? ", CAST(" : "SELECT CAST(");
            write_text(sql, column.value.size > 0 ? column.value : bytes_of_string("NULL"));
            buffer_add_string(sql, " AS ");
            write_type(sql, relation->columns[i].type);
            buffer_add_string(sql, ") AS ");
            quote_sql_name(sql, relation->columns[i].name);
        }
    }
    write_text(sql, text.size > 0 ? text : bytes_of_string(" WHERE false"));
}

void pg_definition_write_head(struct buffer *sql, const struct pg_definition *definition) {
    const struct pg_object *object = &definition->object;
    buffer_printf(sql, "CREATE %s %s.\"%s\"", pg_is_macro(object) ? "MACRO" : "VIEW",
                  object->schema == PG_CATALOG_OID ? PG_CATALOG_SCHEMA : PG_INFORMATION_SCHEMA,
                  object->name);
}

void pg_definition_write_body(struct buffer *sql, const struct pg_definition *definition) {
    const struct pg_object *object = &definition->object;
    if (pg_is_macro(object)) {
        write_text(sql, definition->text);
        return;
    }
    buffer_add_string(sql, " AS ");
    write_query(sql, object, definition->text);
}
