/* Flight SQL's CommandStatementIngest: a DoPut whose rows are stored all together or not at all. */
#pragma once

#include "protocols/flight/request.h"

request_handler bulk_ingest;
