/* The types and functions that every PostgreSQL has, by their real OIDs. Any thread. */
#pragma once

#include "columnar/type.h"

enum {
    PG_CATALOG_OID = 11,
    PG_REGPROC_TYPE = 24,
    PG_RECORD_TYPE = 2249,
    PG_ANY_TYPE = 2276,
    PG_INFORMATION_OID = 13207,
    PG_FIRST_USER_OID = 16384,
};

/* A type's functions, in the order of pg_type's columns. */
enum pg_io {
    PG_IO_INPUT,
    PG_IO_OUTPUT,
    PG_IO_RECEIVE,
    PG_IO_SEND,
    PG_IO_MODIFIER_INPUT,
    PG_IO_MODIFIER_OUTPUT,
    PG_IO_COUNT
};

struct pg_builtin {
    uint32_t oid, array_oid;
    const char *name;
    int16_t size; /* as PostgreSQL stores it; negative if that varies */
    char category, alignment, storage;
    const char *io_prefix; /* of the names of its functions */
    uint32_t io[PG_IO_COUNT];
    const char *sql_name; /* where the standard has another */
    uint32_t element, collation;
    bool preferred;
};

extern const struct pg_builtin pg_builtins[];
extern const size_t pg_builtin_count;

/* The type with this OID, or whose array has it; else NULL. */
const struct pg_builtin *pg_builtin_by_oid(uint32_t oid);

struct pg_proc {
    uint32_t oid;
    char name[32];
    uint32_t result;
    uint32_t arguments[3]; /* up to the first 0 */
};

/* Those that pg_type and pg_am refer to, in order of OID. */
const struct pg_proc *pg_builtin_procs(size_t *count);
/* NULL if there is none. */
const struct pg_proc *pg_builtin_proc(uint32_t oid);

/* ---- type_names.c ---- */

/* The modifier of format_type(oid, NULL), which differs from -1 for character and bit. */
#define PG_NO_MODIFIER INT32_MIN

/* As format_type spells it. False, with nothing written, unless the type is built in. */
bool pg_builtin_format(struct buffer *out, uint32_t oid, int32_t modifier);
/* The OID of the type that SQL such as "numeric(5, 2)[]" names; else 0. */
uint32_t pg_builtin_parse(struct bytes text);
/* A type as DuckDB or DuckLake spells it, in as much detail as pg_type_of needs; what Weir lacks is
 * text. A list borrows `element`. */
struct type pg_read_engine_type(struct bytes text, struct field *element);
