/* Every call carries its credentials, and is checked afresh. */
#include "auth/pass.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "protocols/flight/grpc/state.h"

METRIC(rejected, METRIC_COUNTER, "weir_flight_logins_failed_total",
       "Flight calls with a wrong user name, password or token.");

static enum status count(enum status status) {
    metric_add(&rejected, status == STATUS_UNAUTHENTICATED);
    return status;
}

/* The ADBC and JDBC drivers take one up from any answer, and never sign in again. */
enum status login_give_pass(struct call *call, struct error *err) {
    const struct grpc_config *config = &call->service->config;
    struct pass pass = {call->user, call->login, clock_now() + config->login_life};
    if (!call->method->gives_pass && pass.expires_at - call->pass_expiry < config->login_life / 2)
        return STATUS_OK;
    if (pass.login == 0)
        pass.login = call->service->first_login + call->service->logins++;
    struct buffer value = {0};
    buffer_add_string(&value, "Bearer ");
    enum status status = pass_write(config->control, call->directory, &pass, &value, err);
    const char *text = buffer_string(&value);
    if (!status && !(status = buffer_check(&value, err)))
        call_add_header(call, "authorization", text);
    buffer_wipe(&value);
    return status;
}

static enum status use_pass(struct call *call, struct bytes text, struct error *err) {
    struct pass pass;
    if (pass_read(call->service->config.control, text, call->user.address, &pass, err))
        return error_status(err);
    call->user = pass.user;
    call->login = pass.login;
    call->pass_expiry = pass.expires_at;
    return STATUS_OK;
}

static struct claim claim_of(const struct call *call) {
    return (struct claim){call->credentials.name, call->credentials.password, call->user.address};
}

enum status login_begin(struct call *call, bool *needs_hashing, struct error *err) {
    struct auth *auth = call->service->config.auth;
    const char *header = call_header(call, "authorization");
    struct bytes token;
    call->directory = control_directory(call->service->config.control);
    net_peer_address(exchange_connection(call->exchange), call->user.address);
    if (credentials_are_bearer(header, &token))
        return count(pass_is_meant(token)
                         ? use_pass(call, token, err)
                         : auth_check_token(auth, token, call->user.address, &call->user, err));
    if (credentials_parse(header, &call->credentials, err))
        return error_status(err);
    struct claim claim = claim_of(call);
    *needs_hashing = !auth_recall_password(auth, &claim, &call->user);
    return STATUS_OK;
}

void login_free(struct call *call) {
    credentials_free(&call->credentials);
    directory_release(call->directory);
    call->directory = NULL;
}

enum status login_hash(struct call *call, struct error *err) {
    struct claim claim = claim_of(call);
    return count(auth_check_password(call->service->config.auth, &claim, &call->user, err));
}
