/* ducklake_add_data_files on a plain catalog. */
#pragma once

#include "sql/session_state.h"

/* DuckLake's function has a column, but never a row. */
MUST_CHECK enum status register_columns(struct schema **out, struct error *err);
/* In a transaction of call->route.lake. `has_written`: it began before this statement. */
MUST_CHECK enum status register_files(struct call *call, bool has_written, struct error *err);
