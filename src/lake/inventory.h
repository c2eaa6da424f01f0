/* Makes a lake_contents: first its schemas and views, from DuckLake's metadata, then its tables. */
#pragma once

#include "lake/contents.h"
#include "lake/metadata.h"

/* The schemas and views of a snapshot. */
MUST_CHECK enum status inventory_read(struct metadata *m, int64_t snapshot,
                                      struct lake_contents **out, struct error *err);
/* The same schemas and views, and those of the tables that users may see. */
MUST_CHECK enum status inventory_complete(struct lake_contents *read,
                                          struct lake_table *const *tables, size_t count,
                                          struct lake_contents **out, struct error *err);
/* Has nothing, and is never freed. */
struct lake_contents *inventory_empty(void);
