/* The gRPC methods of Flight and of health checks, whose service is a flight_service's `grpc`. */
#pragma once

#include "protocols/flight/grpc/service.h"

typedef enum status method_function(struct grpc_service *service, struct call *call,
                                    struct bytes first, struct error *err);

method_function method_list_flights, method_get_flight_info, method_poll_flight_info,
    method_get_schema, method_do_get, method_do_put, method_do_exchange, method_do_action,
    method_list_actions;
method_function method_handshake;
method_function method_check_health, method_watch_health;
