/* Tokens, and passwords that are remembered, cost a microsecond on the loop. Other passwords
 * are hashed on a pool while the request stays paused. Every request is checked afresh. */
#include <stdlib.h>

#include "auth/audit.h"
#include "base/metrics.h"
#include "protocols/http/route.h"

METRIC(rejected, METRIC_COUNTER, "weir_http_logins_failed_total",
       "HTTP requests with a wrong user name, password or token.");

struct login {
    struct task task; /* to the pool, and back */
    struct http *http;
    struct exchange *exchange;
    struct net_loop *loop;
    const struct route *route;
    struct credentials credentials;
    char address[NET_ADDRESS_SIZE];
    struct user user;
    struct error error;
    enum status status;
    atomic_bool abandoned;
};

static enum status check_audience(const struct http *http, enum audience audience,
                                  const struct user *user, struct error *err) {
    if (audience == FOR_ANY_TOKEN || audience == FOR_KAFKA_CLIENT || audience == FOR_PATH_TOKEN)
        return STATUS_OK;
    if (auth_check_general(http->config.auth, user, err))
        return error_status(err);
    if (audience == FOR_OPERATOR && user->role != ROLE_SUPERUSER)
        return error_set(err, STATUS_FORBIDDEN, "only a superuser may use this route");
    return STATUS_OK;
}

static void enter(struct http *http, struct exchange *exchange, const struct route *route,
                  const struct user *user) {
    struct error err;
    if (check_audience(http, route->audience, user, &err)) {
        audit_write(user, "http_request", &err, "%s", route->path);
        reply_error(exchange, &err);
    } else {
        route->run(http, exchange, user);
    }
}

static void release_exchange(void *exchange) {
    exchange_release(exchange);
}

static void finish(struct task *task) {
    static const struct exchange_handler nobody = {.closed = release_exchange};
    struct login *login = CONTAINER_OF(task, struct login, task);
    struct exchange *exchange = login->exchange;
    if (atomic_load(&login->abandoned)) {
        exchange_release(exchange);
    } else {
        exchange_attach(exchange, &nobody, exchange);
        if (login->status)
            reply_error(exchange, &login->error);
        else if (exchange_is_open(exchange))
            enter(login->http, exchange, login->route, &login->user);
    }
    free(login);
}

static void check(struct task *task) {
    struct login *login = CONTAINER_OF(task, struct login, task);
    struct auth *auth = login->http->config.auth;
    struct credentials *given = &login->credentials;
    struct claim claim = {given->name, given->password, login->address,
                          login->route->audience == FOR_KAFKA_CLIENT};
    if (!atomic_load(&login->abandoned))
        login->status = auth_check_password(auth, &claim, &login->user, &login->error);
    if (login->status == STATUS_UNAUTHENTICATED)
        metric_add(&rejected, 1);
    credentials_free(given);
    task->run = finish;
    net_post(login->loop, task);
}

static void on_closed(void *state) {
    atomic_store(&((struct login *)state)->abandoned, true);
}

/* Takes the credentials, unless it refuses. */
static void check_on_pool(struct http *http, struct exchange *exchange, const struct route *route,
                          struct credentials *given) {
    static const struct exchange_handler handler = {.closed = on_closed};
    struct login *login = malloc(sizeof *login);
    if (!login) {
        reply_no_memory(exchange);
        return;
    }
    *login = (struct login){.task.run = check,
                            .http = http,
                            .exchange = exchange,
                            .loop = loop_of(exchange),
                            .route = route,
                            .credentials = *given};
    net_peer_address(exchange_connection(exchange), login->address);
    if (shares_queue_login(sql_service_shares(http->config.service), login->address,
                           &login->task)) {
        *given = (struct credentials){0};
        exchange_attach(exchange, &handler, login);
    } else {
        free(login);
        reply_refusal(exchange, 429, "too many passwords are waiting to be checked");
    }
}

static void use_password(struct http *http, struct exchange *exchange, const struct route *route) {
    struct credentials given = {0};
    struct user user;
    struct error err;
    char address[NET_ADDRESS_SIZE];
    net_peer_address(exchange_connection(exchange), address);
    if (credentials_parse(exchange_header(exchange, "authorization"), &given, &err))
        reply_error(exchange, &err);
    else if (auth_recall_password(http->config.auth,
                                  &(struct claim){given.name, given.password, address,
                                                  route->audience == FOR_KAFKA_CLIENT},
                                  &user))
        enter(http, exchange, route, &user);
    else
        check_on_pool(http, exchange, route, &given);
    credentials_free(&given);
}

static void use_token(struct http *http, struct exchange *exchange, const struct route *route,
                      struct bytes token) {
    struct user user;
    struct error err;
    char address[NET_ADDRESS_SIZE];
    net_peer_address(exchange_connection(exchange), address);
    if (auth_check_token(http->config.auth, token, address, &user, &err)) {
        metric_add(&rejected, 1);
        reply_bad_token(exchange, &err);
    } else {
        enter(http, exchange, route, &user);
    }
}

/* A browser or a proxy on this machine acts for somebody else, and says so. */
static bool is_anonymous_and_local(const struct exchange *exchange) {
    static const char *const signs[] = {"authorization", "origin", "forwarded", "x-forwarded-for"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (exchange_header(exchange, signs[i]))
            return false;
    return net_peer_is_loopback(exchange_connection(exchange));
}

void login_then(struct http *http, struct exchange *exchange, const struct route *route) {
    struct bytes token = target_split(exchange_header(exchange, ":path")).path;
    if (route->audience == FOR_ANYONE ||
        (route->audience == FOR_OPERATOR && is_anonymous_and_local(exchange)))
        route->run(http, exchange, NULL);
    else if (route->audience == FOR_PATH_TOKEN
                 ? target_strip(&token, route->path)
                 : credentials_are_bearer(exchange_header(exchange, "authorization"), &token))
        use_token(http, exchange, route, token);
    else
        use_password(http, exchange, route);
}
