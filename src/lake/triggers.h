/* Triggers in a plain catalog's SQLite file, which make up for DuckLake's gaps whoever writes.
 * Streams need none, since Weir writes their files and changes their columns itself. */
#pragma once

#include "base/error.h"

/* Each file that is added from this folder of the catalog's leaves a row in this table, for good.
 */
#define TRIGGERS_REGISTERED_FOLDER "_registered"
#define TRIGGERS_REGISTERED_TABLE "weir_registered"

/* Nothing else in this process may have the file open, or it would lose its locks. */
MUST_CHECK enum status triggers_install(const char *sqlite_file, struct error *err);
