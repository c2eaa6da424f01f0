/* DuckLake keeps each column's least and greatest value for the whole table, and DuckDB answers
 * filters from them. A file without bounds, as DuckDB writes for long text with no ASCII, makes
 * them unknown. The next commit mistakes that for a column of NULLs and takes its own file's bounds
 * for the table's, and from then on queries miss rows. */
#pragma once

#include "base/error.h"

/* Gives a plain catalog's SQLite file a trigger by which unknown bounds stay unknown, whoever
 * writes. Nothing else in this process may have the file open, or it would lose its locks. */
MUST_CHECK enum status bounds_guard(const char *sqlite_file, struct error *err);
