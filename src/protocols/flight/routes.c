#include "protocols/flight/routes.h"

#include "protocols/flight/bulk_ingest.h"
#include "protocols/flight/metadata/metadata.h"
#include "protocols/flight/put.h"
#include "protocols/flight/sql/flight_sql.h"
#include "protocols/flight/tables.h"

#define VERB_READ (VERB_DESCRIBE | VERB_GET)

const struct route flight_routes[] = {
    {VERB_PUT | VERB_EXCHANGE, &pb__table_ticket__descriptor, put_begin, true},
    {VERB_DESCRIBE, &pb__command_statement_query__descriptor, statement_query_handle},
    {VERB_GET, &pb__command_statement_query__descriptor, statement_get_handle},
    {VERB_GET, &pb__ticket_statement_query__descriptor, statement_ticket_handle},
    {VERB_PUT, &pb__command_statement_update__descriptor, statement_update_handle},
    {VERB_DESCRIBE, &pb__command_prepared_statement_query__descriptor, prepared_query_handle},
    {VERB_PUT, &pb__command_prepared_statement_query__descriptor, prepared_bind_handle},
    {VERB_PUT, &pb__command_prepared_statement_update__descriptor, prepared_update_handle},
    {VERB_PUT, &pb__command_statement_ingest__descriptor, bulk_ingest},
    {VERB_LIST, &pb__criteria__descriptor, tables_list, true},
    {VERB_READ, &pb__table_ticket__descriptor, tables_read, true},
    {VERB_READ, &pb__command_get_catalogs__descriptor, metadata_catalogs},
    {VERB_READ, &pb__command_get_db_schemas__descriptor, metadata_schemas},
    {VERB_READ, &pb__command_get_tables__descriptor, metadata_tables},
    {VERB_READ, &pb__command_get_table_types__descriptor, metadata_table_types},
    {VERB_READ, &pb__command_get_primary_keys__descriptor, metadata_primary_keys},
    {VERB_READ, &pb__command_get_imported_keys__descriptor, metadata_imported_keys},
    {VERB_READ, &pb__command_get_exported_keys__descriptor, metadata_exported_keys},
    {VERB_READ, &pb__command_get_cross_reference__descriptor, metadata_cross_reference},
    {VERB_READ, &pb__command_get_xdbc_type_info__descriptor, metadata_type_info},
    {VERB_READ, &pb__command_get_sql_info__descriptor, metadata_sql_info},
    {0},
};

const struct action flight_actions[] = {
    {"CreatePreparedStatement", "Prepares SQL, and describes its parameters and columns.",
     &pb__action_create_prepared_statement_request__descriptor, prepared_create_handle},
    {"ClosePreparedStatement", "Closes a prepared statement.",
     &pb__action_close_prepared_statement_request__descriptor, prepared_close_handle},
    {"BeginTransaction", "Begins a transaction.", &pb__action_begin_transaction_request__descriptor,
     transaction_begin_handle},
    {"EndTransaction", "Commits a transaction, or rolls it back.",
     &pb__action_end_transaction_request__descriptor, transaction_end_handle},
    {"BeginSavepoint", "Makes a savepoint in a transaction.",
     &pb__action_begin_savepoint_request__descriptor, savepoint_begin_handle},
    {"EndSavepoint", "Releases a savepoint, or rolls back to it.",
     &pb__action_end_savepoint_request__descriptor, savepoint_end_handle},
    {"CancelFlightInfo", "Cancels a query.", &pb__cancel_flight_info_request__descriptor,
     cancel_info_handle},
    {"CancelQuery", "Cancels a query, for older clients.",
     &pb__action_cancel_query_request__descriptor, cancel_query_handle},
    {"SetSessionOptions", "Sets the session's catalog, schema or variables.",
     &pb__session_options__descriptor, options_set_handle},
    {"GetSessionOptions", "Gives the session's catalog, schema and variables.",
     &pb__empty__descriptor, options_get_handle},
    {"CloseSession", "Ends the session, and rolls back its transaction.", &pb__empty__descriptor,
     session_close_handle},
    {0},
};
