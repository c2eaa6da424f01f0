/* Triggers in a plain catalog's SQLite file, which keep DuckLake's statistics true whoever writes.
 * Streams need none, since Weir writes their files and changes their columns itself. */
#pragma once

#include "base/error.h"

/* Nothing else in this process may have the file open, or it would lose its locks. */
MUST_CHECK enum status triggers_install(const char *sqlite_file, struct error *err);
