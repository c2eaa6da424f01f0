/* PostgreSQL's types that Weir lacks. An alias labels one of Weir's types in results and
 * parameters, so that a client sees the type it expects; it changes no value and is never stored.
 */
#pragma once

enum type_alias {
    ALIAS_NONE,
    /* Of UINT32. */
    ALIAS_OID,
    ALIAS_XID,
    ALIAS_CID,
    ALIAS_REGCLASS,
    ALIAS_REGTYPE,
    ALIAS_REGPROC,
    ALIAS_REGNAMESPACE,
    ALIAS_REGROLE,
    /* Of VARCHAR. */
    ALIAS_NAME,
    ALIAS_CHAR,
    ALIAS_VARCHAR,
    ALIAS_ACLITEM,
    ALIAS_NODE_TREE,
    ALIAS_VOID,
    /* Of VARCHAR too: a reg* value once its object's name has been looked up. */
    ALIAS_REGCLASS_NAME,
    ALIAS_REGTYPE_NAME,
    ALIAS_REGPROC_NAME,
    ALIAS_REGNAMESPACE_NAME,
    ALIAS_REGROLE_NAME,
    /* A list of these is an int2vector or an oidvector. The label is on the element because
     * DuckDB's list functions refuse a list that has one of its own. */
    ALIAS_INT2VECTOR_ITEM,
    ALIAS_OIDVECTOR_ITEM,
    ALIAS_COUNT
};
