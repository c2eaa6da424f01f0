/* CREATE TYPE forgets its name as soon as it is bound; only a registered type keeps one. DuckDB
 * then treats it as unrelated to its base, so functions take it only through registered casts. */
#include "engine/aliases.h"

#include "engine/internal.h"

enum {
    COST_OF_RELABELLING = 1,
    COST_OF_WIDENING = 101, /* what DuckDB charges for its own casts to BIGINT */
};

static const struct {
    const char *name;
    enum type_id base;
} ALIASES[ALIAS_COUNT] = {
    [ALIAS_OID] = {ENGINE_HIDDEN_PREFIX "oid", TYPE_UINT32},
    [ALIAS_XID] = {ENGINE_HIDDEN_PREFIX "xid", TYPE_UINT32},
    [ALIAS_CID] = {ENGINE_HIDDEN_PREFIX "cid", TYPE_UINT32},
    [ALIAS_REGCLASS] = {ENGINE_HIDDEN_PREFIX "regclass", TYPE_UINT32},
    [ALIAS_REGTYPE] = {ENGINE_HIDDEN_PREFIX "regtype", TYPE_UINT32},
    [ALIAS_REGPROC] = {ENGINE_HIDDEN_PREFIX "regproc", TYPE_UINT32},
    [ALIAS_REGNAMESPACE] = {ENGINE_HIDDEN_PREFIX "regnamespace", TYPE_UINT32},
    [ALIAS_REGROLE] = {ENGINE_HIDDEN_PREFIX "regrole", TYPE_UINT32},
    [ALIAS_NAME] = {ENGINE_HIDDEN_PREFIX "name", TYPE_VARCHAR},
    [ALIAS_CHAR] = {ENGINE_HIDDEN_PREFIX "char", TYPE_VARCHAR},
    [ALIAS_VARCHAR] = {ENGINE_HIDDEN_PREFIX "varchar", TYPE_VARCHAR},
    [ALIAS_ACLITEM] = {ENGINE_HIDDEN_PREFIX "aclitem", TYPE_VARCHAR},
    [ALIAS_NODE_TREE] = {ENGINE_HIDDEN_PREFIX "pg_node_tree", TYPE_VARCHAR},
    [ALIAS_VOID] = {ENGINE_HIDDEN_PREFIX "void", TYPE_VARCHAR},
    [ALIAS_REGCLASS_NAME] = {ENGINE_HIDDEN_PREFIX "regclass_name", TYPE_VARCHAR},
    [ALIAS_REGTYPE_NAME] = {ENGINE_HIDDEN_PREFIX "regtype_name", TYPE_VARCHAR},
    [ALIAS_REGPROC_NAME] = {ENGINE_HIDDEN_PREFIX "regproc_name", TYPE_VARCHAR},
    [ALIAS_REGNAMESPACE_NAME] = {ENGINE_HIDDEN_PREFIX "regnamespace_name", TYPE_VARCHAR},
    [ALIAS_REGROLE_NAME] = {ENGINE_HIDDEN_PREFIX "regrole_name", TYPE_VARCHAR},
    [ALIAS_INT2VECTOR_ITEM] = {ENGINE_HIDDEN_PREFIX "int2vector_item", TYPE_INT16},
    [ALIAS_OIDVECTOR_ITEM] = {ENGINE_HIDDEN_PREFIX "oidvector_item", TYPE_UINT32},
};

const char *engine_alias_name(enum type_alias alias) {
    return ALIASES[alias].name;
}

enum type_alias engine_alias_named(const char *name) {
    for (enum type_alias alias = ALIAS_NONE + 1; alias < ALIAS_COUNT; alias++)
        if (strcmp(name, ALIASES[alias].name) == 0)
            return alias;
    return ALIAS_NONE;
}

static bool relabel(duckdb_function_info info, idx_t count, duckdb_vector from, duckdb_vector to) {
    (void)info;
    (void)count;
    duckdb_vector_reference_vector(to, from);
    return true;
}

static void copy_nulls(idx_t count, duckdb_vector from, duckdb_vector to) {
    uint64_t *validity = duckdb_vector_get_validity(from);
    if (!validity)
        return;
    duckdb_vector_ensure_validity_writable(to);
    for (idx_t i = 0; i < count; i++)
        if (!duckdb_validity_row_is_valid(validity, i))
            duckdb_validity_set_row_invalid(duckdb_vector_get_validity(to), i);
}

static bool widen(duckdb_function_info info, idx_t count, duckdb_vector from, duckdb_vector to) {
    const enum type_id *base = duckdb_cast_function_get_extra_info(info);
    const void *narrow = duckdb_vector_get_data(from);
    int64_t *wide = duckdb_vector_get_data(to);
    for (idx_t i = 0; i < count; i++)
        wide[i] = *base == TYPE_INT16 ? (int64_t)((const int16_t *)narrow)[i]
                                      : (int64_t)((const uint32_t *)narrow)[i];
    copy_nulls(count, from, to);
    return true;
}

static bool add_cast(duckdb_connection connection, enum type_alias alias, duckdb_logical_type from,
                     enum type_id target) {
    bool widens = target != ALIASES[alias].base;
    duckdb_logical_type to = type_to_duckdb(&(struct type){.id = target});
    duckdb_cast_function cast = duckdb_create_cast_function();
    duckdb_cast_function_set_source_type(cast, from);
    duckdb_cast_function_set_target_type(cast, to);
    duckdb_cast_function_set_implicit_cast_cost(cast,
                                                widens ? COST_OF_WIDENING : COST_OF_RELABELLING);
    duckdb_cast_function_set_function(cast, widens ? widen : relabel);
    duckdb_cast_function_set_extra_info(cast, (void *)&ALIASES[alias].base, NULL);
    bool added = duckdb_register_cast_function(connection, cast) == DuckDBSuccess;
    duckdb_destroy_cast_function(&cast);
    duckdb_destroy_logical_type(&to);
    return added;
}

static bool add_alias(duckdb_connection connection, enum type_alias alias) {
    enum type_id base = ALIASES[alias].base;
    duckdb_logical_type type = type_to_duckdb(&(struct type){.id = base, .alias = alias});
    bool added = duckdb_register_logical_type(connection, type, NULL) == DuckDBSuccess &&
                 add_cast(connection, alias, type, base) &&
                 (base == TYPE_VARCHAR || add_cast(connection, alias, type, TYPE_INT64));
    duckdb_destroy_logical_type(&type);
    return added;
}

enum status engine_add_aliases(struct engine *engine, struct error *err) {
    duckdb_connection connection = NULL;
    bool added = duckdb_connect(engine->database, &connection) == DuckDBSuccess;
    for (enum type_alias alias = ALIAS_NONE + 1; added && alias < ALIAS_COUNT; alias++)
        added = add_alias(connection, alias);
    duckdb_disconnect(&connection);
    return added ? STATUS_OK : error_set(err, STATUS_INTERNAL, "DuckDB refused PostgreSQL's types");
}
