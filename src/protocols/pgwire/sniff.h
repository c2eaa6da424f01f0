/* Guesses from a statement's words, for choices where a wrong guess does no harm. Any thread. */
#pragma once

#include "base/bytes.h"

bool sniff_copy_in(struct bytes statement);
/* The SQLSTATE with which PostgreSQL says that what this statement creates exists, or NULL. */
const char *sniff_duplicate_sqlstate(struct bytes statement);
