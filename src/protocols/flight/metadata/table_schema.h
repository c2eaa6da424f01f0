/* A table's Arrow schema as GetTables gives it, with Flight SQL's metadata on each column. */
#pragma once

#include "sql/survey.h"

/* Appends it as an IPC message. May block. */
MUST_CHECK enum status table_schema_write(struct buffer *out, struct survey *survey,
                                          const struct survey_entry *entry, struct error *err);
