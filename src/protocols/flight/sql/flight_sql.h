/* Flight SQL's statements, transactions and sessions: what outlasts a call, and the handlers. */
#pragma once

#include "protocols/flight/request.h"

struct flight_sql;

/* Borrows the config. */
MUST_CHECK enum status flight_sql_create(const struct flight_config *config,
                                         struct flight_sql **out, struct error *err);
/* After every call. Rolls back, and blocks. Accepts NULL. */
void flight_sql_destroy(struct flight_sql *sql);

/* For every call, since any may renew its login's token, which the session must outlast. Does not
 * block. */
void flight_sql_touch(struct flight_sql *sql, const struct call *call);

/* queries.c */
request_handler statement_query_handle, prepared_query_handle; /* any VERB_DESCRIBE */

/* results.c */
request_handler statement_get_handle, statement_ticket_handle;
request_handler cancel_info_handle, cancel_query_handle;

/* updates.c */
request_handler statement_update_handle, prepared_update_handle;

/* prepared.c */
request_handler prepared_create_handle, prepared_close_handle;
request_handler prepared_bind_handle; /* CommandPreparedStatementQuery in a DoPut */

/* transactions.c */
request_handler transaction_begin_handle, transaction_end_handle;
request_handler savepoint_begin_handle, savepoint_end_handle;

/* options.c */
request_handler options_set_handle, options_get_handle, session_close_handle;
