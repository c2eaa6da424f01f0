#include "protocols/flight/sql/origin.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/quote.h"
#include "base/random.h"

#define COOKIE "arrow_flight_session_id"

uint64_t origin_new_key(void) {
    uint64_t key = 0;
    while (key == 0)
        random_fill(&key, sizeof key);
    return key;
}

/* 0 for one that we cannot have issued. */
static uint64_t parse_key(struct bytes text) {
    if (text.size >= 2 && text.data[0] == '"' && text.data[text.size - 1] == '"')
        text = bytes_of(text.data + 1, text.size - 2);
    uint64_t key = 0;
    for (size_t i = 0; text.size == 2 * sizeof key && i < text.size; i++) {
        int digit = hex_digit_value(text.data[i]);
        if (digit < 0)
            return 0;
        key = key << 4 | (uint64_t)digit;
    }
    return key;
}

enum status origin_refuse_transaction(struct error *err) {
    return error_set(err, STATUS_NOT_FOUND,
                     "no such transaction: it has ended, or it is another user's");
}

enum status origin_of(const struct request *request, struct bytes transaction, struct origin *out,
                      struct error *err) {
    struct bytes cookie = call_cookie(request->call, COOKIE);
    const char *database = request->database ? request->database : "";
    struct origin origin = {.key = call_login(request->call)};
    if (cookie.size > 0)
        origin = (struct origin){ORIGIN_COOKIE, parse_key(cookie)};
    else if (origin.key)
        origin.kind = ORIGIN_LOGIN;
    origin.is_inherited = origin.kind == ORIGIN_LOGIN && call_login_is_inherited(request->call);
    if (strlen(database) >= sizeof origin.database)
        return error_set(err, STATUS_NO_CATALOG, "database \"%.64s...\" does not exist", database);
    memcpy(origin.database, database, strlen(database));
    if (transaction.size == sizeof origin.transaction)
        memcpy(&origin.transaction, transaction.data, transaction.size);
    if (transaction.size > 0 && origin.transaction.serial == 0)
        return origin_refuse_transaction(err);
    *out = origin;
    return STATUS_OK;
}

void origin_issue_cookie(struct origin *origin, struct call *call) {
    char cookie[sizeof COOKIE "=" + 2 * sizeof origin->key];
    origin->kind = ORIGIN_COOKIE;
    origin->key = origin_new_key();
    origin->is_new = true;
    (void)snprintf(cookie, sizeof cookie, COOKIE "=%016" PRIx64, origin->key);
    call_add_header(call, "set-cookie", cookie);
}

void origin_withdraw_cookie(struct call *call) {
    call_add_header(call, "set-cookie", COOKIE "=; Max-Age=0");
}
