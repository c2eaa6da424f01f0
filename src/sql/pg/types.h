/* How Weir's types appear to PostgreSQL's clients. Any thread. */
#pragma once

#include "base/clock.h"
#include "columnar/type.h"

enum pg_oid {
    OID_OPEN = 0, /* left for the server to infer */
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_CHAR = 18,
    OID_NAME = 19,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT2VECTOR = 22,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_OID = 26,
    OID_OIDVECTOR = 30,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_UNKNOWN = 705,
    OID_TEXT_ARRAY = 1009,
    OID_BPCHAR = 1042,
    OID_VARCHAR = 1043,
    OID_DATE = 1082,
    OID_TIME = 1083,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_INTERVAL = 1186,
    OID_TIMETZ = 1266,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
    OID_JSONB = 3802,
};

enum {
    PG_EPOCH_DAYS = 10957, /* binary dates and timestamps count from 2000-01-01 */
    PG_MAX_DIMENSIONS = 6,
};
#define PG_EPOCH_MICROS (PG_EPOCH_DAYS * MICROS_PER_DAY)

struct pg_scalar {
    uint32_t oid, array_oid;
    int16_t size;    /* as PostgreSQL stores it; -1 if it varies */
    enum type_id id; /* the type that holds its values */
    const char *name;
    enum type_alias alias;
};

/* A scalar, or an array of it. */
struct pg_type {
    const struct pg_scalar *scalar;
    bool is_array;
};

/* `scalar` is NULL for an OID that Weir does not know. */
struct pg_type pg_type_by_oid(uint32_t oid);
/* Lists of scalars are arrays and other nested types are json. An integer type that PostgreSQL
 * lacks is the narrowest that holds it. */
struct pg_type pg_type_of(const struct type *type);
int32_t pg_type_modifier(const struct type *type);

static inline uint32_t pg_type_oid(struct pg_type type) {
    return type.is_array ? type.scalar->array_oid : type.scalar->oid;
}

static inline int16_t pg_type_size(struct pg_type type) {
    return type.is_array ? -1 : type.scalar->size;
}

static inline bool pg_is_array(const struct type *type) {
    return type->id == TYPE_LIST && !type->children[0].type.child_count;
}

/* Whether an array is an int2vector or oidvector, which counts from 0 and is spelled "1 2 3". */
static inline bool pg_is_vector(const struct type *array) {
    enum type_alias alias = array->children[0].type.alias;
    return alias == ALIAS_INT2VECTOR_ITEM || alias == ALIAS_OIDVECTOR_ITEM;
}
