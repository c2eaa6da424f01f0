/* DoPut and DoExchange on a descriptor's path: rows into a stream, acknowledged batch by batch. */
#pragma once

#include "protocols/flight/request.h"

/* A token for one table may call it. */
request_handler put_begin;
