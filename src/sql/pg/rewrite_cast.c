/* Types, and casts to them. A regclass or the like is an OID until it is printed. */
#include "sql/pg/rewrite_state.h"

/* PostgreSQL's types that DuckDB lacks, or has with another meaning. */
static const struct foreign_type {
    const char *name;
    const char *plain; /* the DuckDB type that holds its values */
    const char *alias; /* the engine's name for that, by which clients learn PostgreSQL's type */
    struct flavour flavour;
} foreign_types[] = {
    {"oid", "UINTEGER", "oid"},
    {"regoper", "UINTEGER", "oid"}, /* pg_operator is empty, so these have no names */
    {"regoperator", "UINTEGER", "oid"},
    {"xid", "UINTEGER", "xid"},
    {"cid", "UINTEGER", "cid"},
    {"name", "VARCHAR", "name"},
    {"\"char\"", "VARCHAR", "char"},
    {"pg_node_tree", "VARCHAR", "pg_node_tree"},
    {"aclitem", "VARCHAR", "aclitem"},
    {"unknown", "VARCHAR"},
    {"jsonb", "JSON"},
    {"sql_identifier", "VARCHAR", "name"},
    {"character_data", "VARCHAR", "varchar"},
    {"yes_or_no", "VARCHAR", "varchar"},
    {"cardinal_number", "INTEGER"},
    {"int2vector", "SMALLINT[]", "int2vector_item[]", {NULL, true, true, true}},
    {"oidvector", "UINTEGER[]", "oidvector_item[]", {NULL, true, true, true}},
    {"regclass", .flavour = {"regclass"}},
    {"regtype", .flavour = {"regtype"}},
    {"regproc", .flavour = {"regproc"}},
    {"regprocedure", .flavour = {"regproc"}},
    {"regnamespace", .flavour = {"regnamespace"}},
    {"regrole", .flavour = {"regrole"}},
};

static const struct foreign_type *find_foreign(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(foreign_types); i++)
        if (bytes_is_nocase(name, foreign_types[i].name))
            return &foreign_types[i];
    return NULL;
}

bool type_needs_rewrite(struct bytes name) {
    return find_foreign(name) || name_is_among(name, " char numeric decimal ");
}

bool type_may_have_precision(struct bytes name) {
    return name_is_among(name, " time timetz timestamp timestamptz ");
}

struct type_name {
    size_t first, word, last;
    struct bytes name;
    bool qualified;  /* by a schema of the catalog's */
    size_t modifier; /* its opening bracket, or 0 */
    bool zoned;      /* WITH TIME ZONE */
    size_t dimensions;
    const struct foreign_type *foreign;
};

static void skip_bracket(struct rewriter *r, const char *opener) {
    if (rewrite_is(r, r->at, opener))
        r->at = r->lexemes[r->at].closer + 1;
}

/* False, having taken nothing, if there is no type here. */
static bool read_type(struct rewriter *r, struct type_name *out) {
    if (rewrite_name(r, r->at).size == 0)
        return false;
    struct type_name type = {r->at, rewrite_name_end(r, r->at)};
    enum pg_schema schema;
    type.name = rewrite_name(r, type.word);
    type.qualified =
        type.word > type.first && name_is_catalog_schema(rewrite_name(r, type.word - 2), &schema);
    /* As a bare word, char is SQL's character(1). */
    bool one_byte = bytes_is_nocase(type.name, "char") &&
                    (type.qualified || rewrite_token(r, type.word).kind == TOKEN_QUOTED_NAME);
    if (type.qualified || type.word == type.first)
        type.foreign = find_foreign(one_byte ? bytes_of_string("\"char\"") : type.name);
    r->at = type.word + 1;
    r->at += REWRITE_IS_ANY(r, r->at, "PRECISION", "VARYING");
    type.modifier = rewrite_is(r, r->at, "(") ? r->at : 0;
    skip_bracket(r, "(");
    type.zoned = rewrite_is(r, r->at, "WITH") && rewrite_is(r, r->at + 1, "TIME");
    if (REWRITE_IS_ANY(r, r->at, "WITH", "WITHOUT") && rewrite_is(r, r->at + 1, "TIME") &&
        rewrite_is(r, r->at + 2, "ZONE"))
        r->at += 3;
    if (rewrite_accept(r, "ARRAY") && !rewrite_is(r, r->at, "["))
        type.dimensions++;
    for (; rewrite_is(r, r->at, "["); type.dimensions++)
        skip_bracket(r, "[");
    type.last = r->at - 1;
    *out = type;
    return true;
}

static void respell_type(struct rewriter *r, const struct type_name *type) {
    const struct foreign_type *foreign = type->foreign;
    /* DuckDB's have microseconds, and take no precision. */
    if (type->modifier && (type->zoned || name_is_among(type->name, " time timetz timestamptz ")))
        rewrite_replace(r, type->modifier, r->lexemes[type->modifier].closer, "");
    if (foreign && foreign->alias && !r->options.stored)
        rewrite_replace(r, type->first, type->word,
                        rewrite_format(r, ENGINE_HIDDEN_PREFIX "%s", foreign->alias));
    else if (foreign && foreign->plain)
        rewrite_replace(r, type->first, type->word, foreign->plain);
    else if (type->qualified)
        rewrite_replace(r, type->first, type->word - 1, "");
}

/* What PostgreSQL calls a column that is only a cast. */
static struct bytes column_name(const struct rewriter *r, const struct type_name *type) {
    static const char *const names[][2] = {
        {"int", "int4"},     {"integer", "int4"},  {"bigint", "int8"},     {"smallint", "int2"},
        {"boolean", "bool"}, {"double", "float8"}, {"decimal", "numeric"}, {"real", "float4"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_is_nocase(type->name, names[i][0]))
            return bytes_of_string(names[i][1]);
    return rewrite_token(r, type->word).text;
}

static void convert(struct rewriter *r, const struct term *value, struct flavour flavour,
                    const char *direction) {
    const char *call = rewrite_format(r, PG_CATALOG_SCHEMA ".%s_%s(", flavour.reg, direction);
    if (flavour.list)
        rewrite_wrap(r, value->first, value->last, "list_transform(",
                     rewrite_format(r, ", lambda element: %selement))", call));
    else
        rewrite_wrap(r, value->first, value->last, call, ")");
}

void rewrite_look_up(struct rewriter *r, struct term *value, struct flavour as) {
    if (r->options.stored && r->editing)
        rewrite_fail(r, STATUS_UNSUPPORTED, "a column's definition cannot use the type %s", as.reg);
    convert(r, value, as, "in");
}

void rewrite_print(struct rewriter *r, struct term *value) {
    if (value->flavour.reg)
        convert(r, value, value->flavour, "out");
    else if (value->flavour.spaced)
        rewrite_wrap(r, value->first, value->last, "array_to_string(", ", ' ')");
    value->flavour = (struct flavour){.list = value->flavour.list && !value->flavour.spaced};
}

void rewrite_present(struct rewriter *r, struct term *value) {
    struct flavour flavour = value->flavour;
    if (!flavour.reg)
        return;
    rewrite_print(r, value);
    rewrite_wrap(r, value->first, value->last, "CAST(",
                 rewrite_format(r, " AS " ENGINE_HIDDEN_PREFIX "%s_name%s)", flavour.reg,
                                flavour.list ? "[]" : ""));
}

static void adapt_literal(struct rewriter *r, const struct term *value,
                          const struct type_name *type) {
    bool bytea = bytes_is_nocase(type->name, "bytea");
    if (type->dimensions > 0) {
        /* PostgreSQL's types do not count dimensions. */
        size_t found = rewrite_array(r, value->first, bytea ? ARRAY_AS_BLOBS : ARRAY_AS_LIST);
        for (; found > type->dimensions; found--)
            rewrite_wrap(r, type->last, type->last, NULL, "[]");
    } else if (bytea) {
        rewrite_bytea(r, value->first);
    } else if (type->foreign && type->foreign->flavour.spaced) {
        rewrite_wrap(r, value->first, value->last, "regexp_extract_all(", ", '\\S+')");
    } else {
        rewrite_value(r, value->first, type->name);
    }
}

/* Returns whether the value needs no cast any more. `value` becomes the result. */
static bool apply(struct rewriter *r, struct term *value, const struct type_name *type) {
    struct flavour flavour = type->foreign ? type->foreign->flavour : (struct flavour){0};
    flavour.list |= type->dimensions > 0 && (flavour.reg || value->flavour.list);
    flavour.from_zero |= type->dimensions > 0 && value->flavour.from_zero;
    if (value->form == FORM_STRING)
        adapt_literal(r, value, type);
    if (flavour.reg) {
        rewrite_look_up(r, value, flavour);
    } else {
        if (name_is_among(type->name, " text varchar name character char bpchar ") &&
            (value->flavour.reg || type->dimensions == 0))
            rewrite_print(r, value);
        respell_type(r, type);
    }
    if (value->first == value->last && type->last == type->word &&
        name_is_among(type->name, " numeric decimal "))
        rewrite_fit_numeric(r, value->first, type->word);
    if (value->name.size == 0 || value->weak_name) {
        value->name = column_name(r, type);
        value->weak_name = true;
    }
    value->flavour = flavour;
    value->form = value->form == FORM_STAR ? FORM_STAR : FORM_OTHER;
    return flavour.reg != NULL;
}

void rewrite_cast_suffix(struct rewriter *r, struct term *value) {
    size_t colons = r->at++;
    struct type_name type;
    if (read_type(r, &type) && apply(r, value, &type))
        rewrite_replace(r, colons, type.last, "");
}

struct term rewrite_cast_call(struct rewriter *r) {
    size_t word = r->at, closer = r->lexemes[word + 1].closer;
    if (!rewrite_descend(r))
        return (struct term){0};
    r->at += 2;
    struct term value = rewrite_expression(r);
    size_t as = r->at;
    struct type_name type;
    if (rewrite_accept(r, "AS") && read_type(r, &type) && apply(r, &value, &type)) {
        rewrite_replace(r, word, word, "");
        rewrite_replace(r, as, type.last, "");
    }
    (void)rewrite_clauses(r, ROLE_ARGUMENTS);
    r->depth--;
    if (r->status == STATUS_OK)
        r->at = closer + 1;
    return value;
}

void rewrite_column_type(struct rewriter *r) {
    bool after_name = token_is_identifier(rewrite_token(r, r->at - 1)) &&
                      !REWRITE_IS_ANY(r, r->at - 1, "BY", "SET", "ADD", "DROP", "RENAME", "ALTER");
    struct type_name type;
    if (after_name && !r->has_select &&
        (REWRITE_IS_ANY(r, r->at, "jsonb", "pg_catalog") ||
         (type_may_have_precision(rewrite_name(r, r->at)) && rewrite_is(r, r->at + 1, "("))) &&
        read_type(r, &type))
        respell_type(r, &type);
}
