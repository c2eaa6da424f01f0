/* Turns each of Flight's methods into a request, and gives that to its route. */
#include "protocols/flight/methods.h"

#include "auth/audit.h"
#include "protocols/flight/envelope.h"
#include "protocols/flight/routes.h"
#include "protocols/flight/sql/flight_sql.h"

static enum status open_request(struct grpc_service *grpc, struct call *call, enum verb verb,
                                struct request **out, struct error *err) {
    if (!(*out = arena_alloc(call_arena(call), 1, sizeof **out)))
        return error_no_memory(err);
    **out = (struct request){.service = CONTAINER_OF(grpc, struct flight_service, grpc),
                             .call = call,
                             .verb = verb,
                             .database = call_header(call, "database")};
    flight_sql_touch((*out)->service->sql, call);
    return STATUS_OK;
}

static enum status check_token(const struct request *request, const char *what, struct error *err) {
    const struct user *user = call_user(request->call);
    if (auth_check_general(request->service->config.auth, user, err))
        audit_write(user, "flight_call", err, "%s", what);
    else
        return STATUS_OK;
    return error_status(err);
}

static enum status run_route(const struct request *request, struct error *err) {
    const ProtobufCMessageDescriptor *type = request->command->descriptor;
    const struct route *route = flight_routes;
    while (route->run && (route->command != type || !(route->verbs & request->verb)))
        route++;
    if (!route->run)
        return error_set(err, STATUS_INVALID, "this method does not take %s%s",
                         type == &pb__table_ticket__descriptor ? "a path" : "a ",
                         type == &pb__table_ticket__descriptor ? "" : type->short_name);
    if (!route->takes_table_token && check_token(request, type->short_name, err))
        return error_status(err);
    return route->run(request, err);
}

/* ---- Commands. ---- */

static enum status read_envelope(struct call *call, struct bytes input,
                                 const ProtobufCMessage **out, struct error *err) {
    const Pb__Any *any;
    struct bytes name;
    if (call_decode(call, &pb__any__descriptor, input, &any, err) || envelope_name(any, &name, err))
        return error_status(err);
    for (const struct route *route = flight_routes; route->run; route++)
        if (bytes_is(name, route->command->short_name))
            return call_decode(call, route->command, protobuf_bytes(any->value), out, err);
    return error_set(err, STATUS_UNSUPPORTED, "Weir does not take a %.*s", BYTES_ARG(name));
}

/* A client that knows only Flight may send SQL as it is. */
static enum status read_command(struct call *call, struct bytes input, const ProtobufCMessage **out,
                                struct error *err) {
    if (envelope_is_meant(input))
        return read_envelope(call, input, out, err);
    Pb__CommandStatementQuery *query = arena_alloc(call_arena(call), 1, sizeof *query);
    if (!query)
        return error_no_memory(err);
    pb__command_statement_query__init(query);
    PROTOBUF_SET(query, query, protobuf_field(input));
    *out = &query->base;
    return STATUS_OK;
}

static enum status run_descriptor(struct request *request, const Pb__Descriptor *descriptor,
                                  struct error *err) {
    if (!descriptor)
        return error_set(err, STATUS_INVALID, "the first message must have a descriptor");
    request->descriptor = descriptor;
    if (descriptor->type == DESCRIPTOR_COMMAND)
        return read_command(request->call, protobuf_bytes(descriptor->cmd), &request->command, err)
                   ? error_status(err)
                   : run_route(request, err);
    if (descriptor->type != DESCRIPTOR_PATH)
        return error_set(err, STATUS_INVALID, "a descriptor must be a path or a command");
    Pb__TableTicket *table = arena_alloc(call_arena(request->call), 1, sizeof *table);
    if (!table)
        return error_no_memory(err);
    pb__table_ticket__init(table);
    table->path = descriptor->path;
    table->n_path = descriptor->n_path;
    request->command = &table->base;
    return run_route(request, err);
}

static enum status describe(struct grpc_service *grpc, struct call *call, enum verb verb,
                            struct bytes first, struct error *err) {
    struct request *request;
    const Pb__Descriptor *descriptor;
    if (open_request(grpc, call, verb, &request, err) ||
        call_decode(call, &pb__descriptor__descriptor, first, &descriptor, err))
        return error_status(err);
    return run_descriptor(request, descriptor, err);
}

enum status method_get_flight_info(struct grpc_service *service, struct call *call,
                                   struct bytes first, struct error *err) {
    return describe(service, call, VERB_INFO, first, err);
}

enum status method_poll_flight_info(struct grpc_service *service, struct call *call,
                                    struct bytes first, struct error *err) {
    return describe(service, call, VERB_POLL, first, err);
}

enum status method_get_schema(struct grpc_service *service, struct call *call, struct bytes first,
                              struct error *err) {
    return describe(service, call, VERB_SCHEMA, first, err);
}

static enum status take_rows(struct grpc_service *grpc, struct call *call, enum verb verb,
                             struct bytes first, struct error *err) {
    struct request *request;
    const Pb__FlightData *data;
    if (open_request(grpc, call, verb, &request, err) ||
        call_decode(call, &pb__flight_data__descriptor, first, &data, err))
        return error_status(err);
    return run_descriptor(request, data->flight_descriptor, err);
}

enum status method_do_put(struct grpc_service *service, struct call *call, struct bytes first,
                          struct error *err) {
    return take_rows(service, call, VERB_PUT, first, err);
}

enum status method_do_exchange(struct grpc_service *service, struct call *call, struct bytes first,
                               struct error *err) {
    return take_rows(service, call, VERB_EXCHANGE, first, err);
}

enum status method_list_flights(struct grpc_service *service, struct call *call, struct bytes first,
                                struct error *err) {
    struct request *request;
    if (open_request(service, call, VERB_LIST, &request, err) ||
        call_decode(call, &pb__criteria__descriptor, first, &request->command, err))
        return error_status(err);
    return run_route(request, err);
}

/* ---- Tickets. ---- */

enum status request_open_ticket(const struct request *request, struct bytes ticket,
                                const ProtobufCMessage **out, struct error *err) {
    const struct user *user = call_user(request->call);
    struct bytes envelope;
    if (!ticket_read(ticket, request->service->config.control, user, &envelope, err))
        return read_envelope(request->call, envelope, out, err);
    if (err->status == STATUS_FORBIDDEN)
        audit_write(user, "flight_call", err, "a ticket");
    return error_status(err);
}

/* Only SQL text, which runs as whoever sends it, can do without a signature. */
enum status method_do_get(struct grpc_service *service, struct call *call, struct bytes first,
                          struct error *err) {
    struct request *request;
    const Pb__Ticket *given;
    if (open_request(service, call, VERB_GET, &request, err) ||
        call_decode(call, &pb__ticket__descriptor, first, &given, err))
        return error_status(err);
    struct bytes ticket = protobuf_bytes(given->ticket);
    if (ticket_is_meant(ticket) || envelope_is_meant(ticket)
            ? request_open_ticket(request, ticket, &request->command, err)
            : read_command(call, ticket, &request->command, err))
        return error_status(err);
    return run_route(request, err);
}

/* ---- Actions. ---- */

/* Flight SQL's come in an Any, and Flight's own as they are. Either is taken for both. */
static enum status read_body(struct call *call, const struct action *action, struct bytes body,
                             const ProtobufCMessage **out, struct error *err) {
    const Pb__Any *any;
    if (envelope_is_meant(body)) {
        if (call_decode(call, &pb__any__descriptor, body, &any, err))
            return error_status(err);
        body = protobuf_bytes(any->value);
    }
    return call_decode(call, action->body, body, out, err);
}

enum status method_do_action(struct grpc_service *service, struct call *call, struct bytes first,
                             struct error *err) {
    struct request *request;
    const Pb__Action *given;
    if (open_request(service, call, VERB_ACTION, &request, err) ||
        call_decode(call, &pb__action__descriptor, first, &given, err))
        return error_status(err);
    const struct action *action = flight_actions;
    while (action->run && !bytes_is(protobuf_bytes(given->type), action->name))
        action++;
    if (!action->run)
        return error_set(err, STATUS_UNSUPPORTED, "there is no action \"%.*s\": see ListActions",
                         BYTES_ARG(protobuf_bytes(given->type)));
    if (check_token(request, action->name, err) ||
        read_body(call, action, protobuf_bytes(given->body), &request->command, err))
        return error_status(err);
    return action->run(request, err);
}

enum status method_list_actions(struct grpc_service *service, struct call *call, struct bytes first,
                                struct error *err) {
    (void)service, (void)first, (void)err;
    for (const struct action *action = flight_actions; action->run; action++) {
        Pb__ActionType type = PB__ACTION_TYPE__INIT;
        PROTOBUF_SET(&type, type, protobuf_field(bytes_of_string(action->name)));
        PROTOBUF_SET(&type, description, protobuf_field(bytes_of_string(action->description)));
        call_reply(call, &type.base);
    }
    return STATUS_OK;
}
