/* Flight SQL's metadata commands. Each handler takes VERB_DESCRIBE and VERB_GET. */
#pragma once

#include "protocols/flight/request.h"

/* listing.c */
request_handler metadata_catalogs;
request_handler metadata_schemas;
request_handler metadata_tables;
request_handler metadata_table_types;

/* keys.c */
request_handler metadata_primary_keys;
request_handler metadata_imported_keys;
request_handler metadata_exported_keys;
request_handler metadata_cross_reference;

request_handler metadata_type_info;
request_handler metadata_sql_info;
