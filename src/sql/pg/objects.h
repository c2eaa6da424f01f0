/* The things that a database holds, as the catalog describes them. Each borrows its strings. */
#pragma once

#include "sql/pg/builtins.h"

/* The OIDs of what is not built in. All fit an int4, which is how many tools read them. */
enum {
    PG_USER_OID = 10,    /* PostgreSQL's first user, who owns what is built in */
    PG_MAIN_OID = 2200,  /* that of "public", whose part the schema "main" plays */
    PG_TEMP_OID = 16383, /* the schema of the session's temporary objects */
    PG_OID_RANGE = 1 << 29,
    /* Below this are objects with an id in a lake. */
    PG_FIRST_DEFAULT_OID = PG_OID_RANGE,
    PG_FIRST_DATABASE_OID = 2 * PG_OID_RANGE,
    PG_FIRST_PASSING_OID = 3 * PG_OID_RANGE, /* temporary or uncommitted */
};

/* DuckLake never reuses an id, and keeps it through renames. The odd OIDs are for row types. */
static inline uint32_t pg_oid_of_id(uint64_t id) {
    return PG_FIRST_USER_OID + (uint32_t)(2 * id % (PG_OID_RANGE - PG_FIRST_USER_OID));
}

struct pg_column {
    const char *name;
    uint32_t type;
    int32_t modifier;
    bool not_null;
    const char *default_sql, *comment; /* or NULL */
};

/* Those of relations are PostgreSQL's relkind. */
enum pg_kind {
    PG_KIND_SCHEMA = 'n',
    PG_KIND_TABLE = 'r',
    PG_KIND_VIEW = 'v',
    PG_KIND_MACRO = 'f',
    PG_KIND_TABLE_MACRO = 't',
};

struct pg_object {
    enum pg_kind kind;
    uint32_t oid;
    uint32_t schema; /* 0 for a schema */
    const char *name;
    const char *comment, *definition; /* or NULL */
    const struct pg_column *columns;  /* a macro's are its parameters */
    size_t column_count;
    uint64_t rows, bytes;
};

static inline bool pg_is_relation(const struct pg_object *object) {
    return object->kind == PG_KIND_TABLE || object->kind == PG_KIND_VIEW;
}

static inline bool pg_is_macro(const struct pg_object *object) {
    return object->kind == PG_KIND_MACRO || object->kind == PG_KIND_TABLE_MACRO;
}

/* 0 if it has none. */
static inline uint32_t pg_row_type(const struct pg_object *object) {
    return pg_is_relation(object) && object->oid >= PG_FIRST_USER_OID ? object->oid + 1 : 0;
}

/* A macro has no type until it is called. */
static inline uint32_t pg_macro_result(const struct pg_object *macro) {
    return macro->kind == PG_KIND_TABLE_MACRO ? PG_RECORD_TYPE : PG_ANY_TYPE;
}
