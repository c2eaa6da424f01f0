/* FLOAT has four bytes in DuckDB and eight in PostgreSQL. DuckDB's postgres extension declares its
 * DOUBLE columns so, and then copies eight bytes into them. It does everything at REPEATABLE READ,
 * which DuckDB's own SQL cannot ask for, so that is taken to choose PostgreSQL's meaning. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"

/* `sql`, or a copy of it from `arena` in which CREATE or ALTER declares FLOAT8 for each quoted
 * column that was FLOAT. NULL data without memory. */
struct bytes floats_widen(struct bytes sql, struct arena *arena);
