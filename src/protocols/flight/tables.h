/* Tables as plain Flight knows them: by their paths (path.h), without SQL. Both handlers take
 * tokens for one table too. */
#pragma once

#include "protocols/flight/request.h"

/* VERB_LIST, of a Criteria. */
request_handler tables_list;
/* VERB_DESCRIBE and VERB_GET, of a TableTicket. */
request_handler tables_read;

/* tables_token.c: those two, for such a token. `pattern` may be NULL. */
MUST_CHECK enum status tables_list_by_token(const struct request *request, const char *pattern,
                                            struct error *err);
MUST_CHECK enum status tables_read_by_token(const struct request *request,
                                            enum token_purpose purpose, struct error *err);
