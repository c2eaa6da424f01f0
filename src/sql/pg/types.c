#include "sql/pg/types.h"

#include <assert.h>

/* The first entry for a type_id or an alias is the one that results report, and the first for an
 * OID the one that parameters have. */
static const struct pg_scalar SCALARS[] = {
    {OID_INT8, 1016, 8, TYPE_INT64, "bigint"},
    {OID_TEXT, OID_TEXT_ARRAY, -1, TYPE_VARCHAR, "text"},
    {OID_INT4, 1007, 4, TYPE_INT32, "integer"},
    {OID_FLOAT8, 1022, 8, TYPE_DOUBLE, "double precision"},
    {OID_TIMESTAMPTZ, 1185, 8, TYPE_TIMESTAMPTZ, "timestamptz"},
    {OID_TIMESTAMP, 1115, 8, TYPE_TIMESTAMP, "timestamp"},
    {OID_BOOL, 1000, 1, TYPE_BOOLEAN, "boolean"},
    {OID_INT2, 1005, 2, TYPE_INT16, "smallint"},
    {OID_FLOAT4, 1021, 4, TYPE_FLOAT, "real"},
    {OID_NUMERIC, 1231, -1, TYPE_DECIMAL, "numeric"},
    {OID_DATE, 1182, 4, TYPE_DATE, "date"},
    {OID_TIME, 1183, 8, TYPE_TIME, "time"},
    {OID_TIMETZ, 1270, 12, TYPE_TIMETZ, "timetz"},
    {OID_INTERVAL, 1187, 16, TYPE_INTERVAL, "interval"},
    {OID_UUID, 2951, 16, TYPE_UUID, "uuid"},
    {OID_BYTEA, 1001, -1, TYPE_BLOB, "bytea"},
    {OID_JSON, 199, -1, TYPE_JSON, "json"},
    {OID_JSONB, 3807, -1, TYPE_JSON, "jsonb"},
    {OID_VARCHAR, 1015, -1, TYPE_VARCHAR, "varchar", ALIAS_VARCHAR},
    {OID_BPCHAR, 1014, -1, TYPE_VARCHAR, "character"},
    {OID_NAME, 1003, 64, TYPE_VARCHAR, "name", ALIAS_NAME},
    {OID_CHAR, 1002, 1, TYPE_VARCHAR, "\"char\"", ALIAS_CHAR},
    {OID_OID, 1028, 4, TYPE_UINT32, "oid", ALIAS_OID},
    {28, 1011, 4, TYPE_UINT32, "xid", ALIAS_XID},
    {29, 1012, 4, TYPE_UINT32, "cid", ALIAS_CID},
    {2205, 2210, 4, TYPE_UINT32, "regclass", ALIAS_REGCLASS},
    {2206, 2211, 4, TYPE_UINT32, "regtype", ALIAS_REGTYPE},
    {24, 1008, 4, TYPE_UINT32, "regproc", ALIAS_REGPROC},
    {4089, 4090, 4, TYPE_UINT32, "regnamespace", ALIAS_REGNAMESPACE},
    {4096, 4097, 4, TYPE_UINT32, "regrole", ALIAS_REGROLE},
    {2205, 2210, 4, TYPE_VARCHAR, "regclass", ALIAS_REGCLASS_NAME},
    {2206, 2211, 4, TYPE_VARCHAR, "regtype", ALIAS_REGTYPE_NAME},
    {24, 1008, 4, TYPE_VARCHAR, "regproc", ALIAS_REGPROC_NAME},
    {4089, 4090, 4, TYPE_VARCHAR, "regnamespace", ALIAS_REGNAMESPACE_NAME},
    {4096, 4097, 4, TYPE_VARCHAR, "regrole", ALIAS_REGROLE_NAME},
    {1033, 1034, 12, TYPE_VARCHAR, "aclitem", ALIAS_ACLITEM},
    /* These two have no arrays of their own. */
    {194, OID_TEXT_ARRAY, -1, TYPE_VARCHAR, "pg_node_tree", ALIAS_NODE_TREE},
    {2278, OID_TEXT_ARRAY, 4, TYPE_VARCHAR, "void", ALIAS_VOID},
    {OID_INT2, OID_INT2VECTOR, 2, TYPE_INT16, "smallint", ALIAS_INT2VECTOR_ITEM},
    {OID_OID, OID_OIDVECTOR, 4, TYPE_UINT32, "oid", ALIAS_OIDVECTOR_ITEM},
};

struct pg_type pg_type_by_oid(uint32_t oid) {
    for (size_t i = 0; i < COUNT_OF(SCALARS); i++)
        if (SCALARS[i].oid == oid || SCALARS[i].array_oid == oid)
            return (struct pg_type){&SCALARS[i], .is_array = SCALARS[i].array_oid == oid};
    return (struct pg_type){0};
}

static enum type_id stand_in(enum type_id id) {
    switch (id) {
    case TYPE_NULL:
    case TYPE_GEOMETRY:
        return TYPE_VARCHAR;
    case TYPE_INT8:
    case TYPE_UINT8:
        return TYPE_INT16;
    case TYPE_UINT16:
        return TYPE_INT32;
    case TYPE_UINT32:
        return TYPE_INT64;
    case TYPE_UINT64:
    case TYPE_INT128:
        return TYPE_DECIMAL;
    case TYPE_TIME_NS:
        return TYPE_TIME;
    case TYPE_TIMESTAMP_S:
    case TYPE_TIMESTAMP_MS:
    case TYPE_TIMESTAMP_NS:
        return TYPE_TIMESTAMP;
    case TYPE_LIST:
    case TYPE_MAP:
    case TYPE_STRUCT:
        return TYPE_JSON;
    default:
        return id;
    }
}

struct pg_type pg_type_of(const struct type *type) {
    bool is_array = pg_is_array(type);
    if (is_array)
        type = &type->children[0].type;
    enum type_id id = stand_in(type->id);
    size_t i = 0;
    while (i < COUNT_OF(SCALARS) &&
           (type->alias ? SCALARS[i].alias != type->alias : SCALARS[i].id != id))
        i++;
    assert(i < COUNT_OF(SCALARS));
    bool stands_in = is_array && SCALARS[i].array_oid == OID_TEXT_ARRAY;
    return stands_in ? pg_type_by_oid(OID_TEXT_ARRAY) : (struct pg_type){&SCALARS[i], is_array};
}

/* The 4 is the size of a varlena header, which PostgreSQL adds for historical reasons. */
static int32_t numeric_modifier(int32_t precision, int32_t scale) {
    return (precision << 16 | scale) + 4;
}

int32_t pg_type_modifier(const struct type *type) {
    if (pg_is_array(type))
        type = &type->children[0].type;
    switch (type->id) {
    case TYPE_DECIMAL:
        return numeric_modifier(type->precision, type->scale);
    case TYPE_UINT64:
        return numeric_modifier(20, 0);
    case TYPE_INT128:
        return numeric_modifier(39, 0);
    case TYPE_TIMESTAMP_S:
        return 0;
    case TYPE_TIMESTAMP_MS:
        return 3;
    default:
        return -1;
    }
}
