/* The table that a descriptor's path means:
 *
 *     [catalog, schema, table]
 *     [catalog, table]
 *     [table]    with a `database` header
 *     [topic]    without one
 *     []         that of the call's ingest or stream token */
#pragma once

#include "protocols/flight/request.h"
#include "sql/topics.h"

/* For a request whose command is a TableTicket. Only a topic is looked up here. The names live as
 * long as the call. Any thread; does not block. */
MUST_CHECK enum status path_read(const struct request *request, enum topic_use use,
                                 struct ingest_target *out, struct error *err);
/* request_describe, with a ticket for the table's path. */
MUST_CHECK enum status path_describe(const struct request *request,
                                     const struct ingest_target *name, const struct schema *columns,
                                     struct error *err);
