/* grpc.health.v1, which says what /readyz does. */
#include "protocols/flight/methods.h"
#include "protocols/flight/request.h"

/* Anybody may keep one open. A Check is never refused, or they could have a probe fail. */
enum {
    MAX_WATCHES = 1024
};

enum health {
    HEALTH_SERVING = 1,
    HEALTH_NOT_SERVING = 2,
    HEALTH_SERVICE_UNKNOWN = 3,
};

struct watch {
    struct flight_service *service;
    struct call *call;
    bool is_known;
    enum health told;
};

static enum status read_watch(struct grpc_service *grpc, struct call *call, struct bytes first,
                              struct watch *out, struct error *err) {
    const Pb__HealthCheckRequest *request;
    if (call_decode(call, &pb__health_check_request__descriptor, first, &request, err))
        return error_status(err);
    struct bytes name = protobuf_bytes(request->service);
    *out = (struct watch){CONTAINER_OF(grpc, struct flight_service, grpc), call,
                          name.size == 0 || bytes_is(name, FLIGHT_SERVICE_NAME)};
    return STATUS_OK;
}

static void tell_if_changed(struct watch *watch) {
    struct error why; /* anyone may ask, and the cause names catalogs and files */
    bool serves = !call_is_stopping(watch->call) &&
                  sql_service_health(watch->service->config.service, &why) == STATUS_OK;
    enum health health = !watch->is_known ? HEALTH_SERVICE_UNKNOWN
                         : serves         ? HEALTH_SERVING
                                          : HEALTH_NOT_SERVING;
    if (health == watch->told)
        return;
    Pb__StatusResult response = PB__STATUS_RESULT__INIT;
    PROTOBUF_SET(&response, status, watch->told = health);
    call_reply(watch->call, &response.base);
}

enum status method_check_health(struct grpc_service *service, struct call *call, struct bytes first,
                                struct error *err) {
    struct watch watch;
    if (read_watch(service, call, first, &watch, err))
        return error_status(err);
    if (!watch.is_known)
        return error_set(err, STATUS_NOT_FOUND, "the only service is " FLIGHT_SERVICE_NAME);
    tell_if_changed(&watch);
    return STATUS_OK;
}

static enum call_next step(struct call *call, void *state, struct error *err) {
    tell_if_changed(state);
    if (!call_is_stopping(call))
        return CALL_WAIT;
    error_format(err, STATUS_UNAVAILABLE, "the server is stopping");
    return CALL_FAILED;
}

static enum status look_again(void *state, struct error *err) {
    (void)err;
    call_wake(((struct watch *)state)->call);
    return STATUS_OK;
}

static void leave(void *state) {
    ((struct watch *)state)->service->watches--;
}

enum status method_watch_health(struct grpc_service *service, struct call *call, struct bytes first,
                                struct error *err) {
    static const struct call_job job = {.step = step, .check = look_again, .destroy = leave};
    struct watch *watch = arena_alloc(call_arena(call), 1, sizeof *watch);
    if (!watch)
        return error_no_memory(err);
    if (read_watch(service, call, first, watch, err))
        return error_status(err);
    if (watch->service->watches++ >= MAX_WATCHES) {
        leave(watch);
        return error_set(err, STATUS_BUSY, "%d clients are already watching: use Check",
                         MAX_WATCHES);
    }
    call_attach(call, &job, watch, WORK_INGEST);
    return STATUS_OK;
}
