/* The binary form of PostgreSQL's numeric: a count of digits, the weight of the first, a sign and a
 * display scale, then the digits, in base 10,000. Any thread. */
#pragma once

#include "base/buffer.h"

/* Writes value / 10^scale, for a scale of at most 38. */
void pg_numeric_write(struct buffer *out, int128 value, unsigned scale);

/* Spells a binary numeric as PostgreSQL does. One with over 1,000 digits on either side of its
 * point is STATUS_INEXACT: ten bytes could otherwise ask for 128 KiB of zeros. */
MUST_CHECK enum status pg_numeric_spell(struct buffer *out, struct bytes binary, struct error *err);
