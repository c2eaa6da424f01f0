#include "protocols/flight/request.h"

#include "protocols/flight/envelope.h"

enum {
    UNKNOWN_TOTAL = -1
};

enum status request_describe(const struct request *request, const Pb__Descriptor *descriptor,
                             struct bytes schema, const ProtobufCMessage *redeem,
                             struct error *err) {
    return request_describe_counted(request, descriptor, schema, UNKNOWN_TOTAL, redeem, err);
}

enum status request_describe_counted(const struct request *request,
                                     const Pb__Descriptor *descriptor, struct bytes schema,
                                     int64_t rows, const ProtobufCMessage *redeem,
                                     struct error *err) {
    if (request->verb == VERB_SCHEMA) {
        Pb__SchemaResult result = PB__SCHEMA_RESULT__INIT;
        PROTOBUF_SET(&result, schema, protobuf_field(schema));
        call_reply(request->call, &result.base);
        return STATUS_OK;
    }
    struct buffer text = {0};
    ticket_write(&text, request->service->config.control, call_user(request->call), redeem);
    Pb__Ticket ticket = PB__TICKET__INIT;
    PROTOBUF_SET(&ticket, ticket, protobuf_field(buffer_bytes(&text)));
    Pb__Endpoint endpoint = PB__ENDPOINT__INIT, *endpoints[] = {&endpoint};
    endpoint.ticket = &ticket;

    Pb__FlightInfo info = PB__FLIGHT_INFO__INIT;
    PROTOBUF_SET(&info, schema, protobuf_field(schema));
    info.flight_descriptor = (Pb__Descriptor *)(descriptor ? descriptor : request->descriptor);
    info.endpoint = endpoints;
    info.n_endpoint = COUNT_OF(endpoints);
    PROTOBUF_SET(&info, total_records, rows);
    PROTOBUF_SET(&info, total_bytes, UNKNOWN_TOTAL);
    PROTOBUF_SET(&info, ordered, true);
    Pb__PollInfo poll = PB__POLL_INFO__INIT; /* with no descriptor, so there is no more to poll */
    poll.info = &info;

    enum status status = buffer_check(&text, err);
    if (!status)
        call_reply(request->call, request->verb == VERB_POLL ? &poll.base : &info.base);
    buffer_free(&text);
    return status;
}

/* Sends `message`, whose field holds the buffer's contents, and frees those. */
static void reply_around(struct call *call, const ProtobufCMessage *message, struct buffer *inner) {
    if (inner->failed)
        call_send(call, inner);
    else
        call_reply(call, message);
    buffer_free(inner);
}

void request_give_result(const struct request *request, const ProtobufCMessage *result) {
    struct buffer body = {0};
    if (strncmp(result->descriptor->short_name, "Action", strlen("Action")) == 0)
        envelope_write(&body, result);
    else
        protobuf_encode(&body, result);
    Pb__Result message = PB__RESULT__INIT;
    PROTOBUF_SET(&message, body, protobuf_field(buffer_bytes(&body)));
    reply_around(request->call, &message.base, &body);
}

void request_acknowledge(const struct request *request, struct bytes metadata) {
    Pb__PutResult result = PB__PUT_RESULT__INIT;
    Pb__FlightData data = PB__FLIGHT_DATA__INIT;
    PROTOBUF_SET(&result, app_metadata, protobuf_field(metadata));
    PROTOBUF_SET(&data, app_metadata, protobuf_field(metadata));
    call_reply(request->call, request->verb == VERB_EXCHANGE ? &data.base : &result.base);
}
