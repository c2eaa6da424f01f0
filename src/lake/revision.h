/* Changes columns, views and comments by writing DuckLake's own tables, as its specification lays
 * them out. The extension loses track of a table that is altered twice in a transaction, cannot add
 * a NOT NULL column or set one without statistics, keeps stale statistics of a widened column, and
 * would bind a view in an engine that has neither the hot rows nor the user's other catalogs. */
#pragma once

#include "lake/change.h"
#include "lake/metadata.h"

/* Inside a transaction: writes the edit as `snapshot`, which is marked with `token`. The snapshot's
 * primary key makes that a compare-and-set. `contents` are those of the one before. */
MUST_CHECK enum status revision_write(struct metadata *m, int64_t snapshot, const char *token,
                                      const struct lake_contents *contents,
                                      const struct lake_edit *edit, struct error *err);
