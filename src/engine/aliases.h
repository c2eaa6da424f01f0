/* The types that carry an alias (columnar/alias.h) through DuckDB. Every engine has them. */
#pragma once

#include "engine/engine.h"

/* As SQL names the type, such as "__weir_oid". Not for ALIAS_NONE. */
const char *engine_alias_name(enum type_alias alias);
/* ALIAS_NONE for any other name. */
enum type_alias engine_alias_named(const char *name);

/* For engine_create. */
MUST_CHECK enum status engine_add_aliases(struct engine *engine, struct error *err);
