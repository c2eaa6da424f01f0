/* The TimeZone variable, which both Weir's own text forms and DuckDB must follow. Any thread. */
#pragma once

#include "base/buffer.h"
#include "columnar/zone.h"
#include "control/control.h"

/* Checks a value, and appends it as SHOW gives it. */
MUST_CHECK enum status time_zone_spell(const char *text, const struct user *user,
                                       struct buffer *out, struct error *err);
/* Of a value that was spelled so. Does not block. */
struct zone time_zone_rules(const char *spelled);
/* Appends, as a literal, DuckDB's name for the zone of such a value. */
void time_zone_write_sql(struct buffer *sql, struct zone zone);
