/* A signed-in connection's or request's place within its tenant's share. A session has its own
 * (metering.h); a front end that appends without one takes a seat itself. Limits are those of the
 * moment. Nothing blocks. Any thread, but one at a time for seat_leave, and one at a time for the
 * calls about ingest. */
#pragma once

#include "base/clock.h"
#include "sql/shares/shares.h"

struct seat {
    struct share *share;
    bool superuser, counted;
    int64_t resume_at; /* see seat_pause */
};

/* STATUS_TOO_MANY_CONNECTIONS at the tenant's limit, towards which superusers do not count. */
MUST_CHECK enum status seat_take(struct shares *shares, const struct user *user, struct seat *out,
                                 struct error *err);
/* For the server's own work on the user's behalf. */
MUST_CHECK enum status seat_take_uncounted(struct shares *shares, const struct user *user,
                                           struct seat *out, struct error *err);
/* Stops counting it as a connection; its other uses remain. Safe to repeat, and if zeroed. */
void seat_leave(struct seat *seat);

/* ---- Workers. ---- */

/* Runs the task when it is the tenant's turn. Until then it holds no thread. */
void seat_run(const struct seat *seat, enum work work, struct task *task);
/* Takes it back. False if it is not waiting for its turn. */
MUST_CHECK bool seat_withdraw(const struct seat *seat, enum work work, struct task *task);
/* Call this now and then while a task waits, so that a raised limit reaches it. */
void seat_refresh(const struct seat *seat);

/* The microseconds that a statement may take, or 0. */
int64_t seat_query_time(const struct seat *seat);

/* ---- The rate of ingest. Bytes are taken on credit, so that no write is too large for it. ---- */

/* How far a tenant may be behind when a write begins, if its client is good at retrying. */
#define SEAT_SHORT_PATIENCE MICROS_PER_SECOND

/* Before a write begins. STATUS_OVER_RATE if seat_debt is more than `patience`. */
MUST_CHECK enum status seat_admit_write(const struct seat *seat, int64_t patience,
                                        struct error *err);
void seat_charge(struct seat *seat, uint64_t bytes);
/* The microseconds for which the producer should be held up for what it was charged, or 0. */
int64_t seat_pause(struct seat *seat);
/* The microseconds until the whole tenant is within its rate again, or 0. */
int64_t seat_debt(const struct seat *seat);

/* ---- What front ends keep a budget of, and divide themselves. ---- */

enum stock {
    STOCK_LARGE_MESSAGES,
    STOCK_SMALL_MESSAGES,
    STOCK_SQL_TEXT,
    STOCK_BACKLOG,
    STOCK_REQUESTS,
    STOCK_KAFKA_INPUT,
    STOCK_KAFKA_OUTPUT,
    STOCK_FLIGHT_LARGE,
    STOCK_FLIGHT_SMALL,
    STOCK_FLIGHT_CALLS,
    STOCK_FLIGHT_SQL,
    STOCK_COUNT
};

/* One tenant's part of one. */
struct holding {
    atomic_size_t amount;
    atomic_bool contended; /* the server has other tenants */
    uint64_t mark;         /* for the budget's keeper */
};

/* It lasts as long as the shares. */
struct holding *seat_holding(const struct seat *seat, enum stock stock);
