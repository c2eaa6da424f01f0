/* PostgreSQL's pg_catalog and information_schema, kept in a hidden database of each engine. They
 * describe the querying session's current database. docs/catalog.md lists what they hold. */
#pragma once

#include "engine/engine.h"

#define PG_DATABASE ENGINE_HIDDEN_PREFIX "pg"
/* What the engine calls the two schemas. */
#define PG_CATALOG_SCHEMA PG_DATABASE ".main"
#define PG_INFORMATION_SCHEMA PG_DATABASE ".info"

enum pg_schema {
    PG_CATALOG,
    PG_INFORMATION,
};

/* Which names exist. They ignore ASCII case and never block. Any thread. */
bool pg_has_relation(enum pg_schema schema, struct bytes name);
/* A function that stands in an expression. */
bool pg_has_function(enum pg_schema schema, struct bytes name);
/* A function that stands in FROM. */
bool pg_has_table_function(enum pg_schema schema, struct bytes name);
