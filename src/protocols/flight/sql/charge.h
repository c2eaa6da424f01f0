/* What one call or execution holds of the memory for SQL text and bound parameters. Without it a
 * short request could take much, by naming a large prepared statement. One thread at a time. */
#pragma once

#include "protocols/flight/sql/state.h"

struct charge {
    struct quota *quota;
    struct holding *tenant;
    size_t size;
};

static inline struct charge charge_of(const struct request *request) {
    return (struct charge){&request->service->sql->requests,
                           seat_holding(call_seat(request->call), STOCK_FLIGHT_SQL)};
}

static inline MUST_CHECK enum status charge_add(struct charge *charge, size_t size,
                                                struct error *err) {
    if (!quota_take(charge->quota, charge->tenant, size, charge->size))
        return error_set(err, STATUS_BUSY,
                         "the memory for Flight's SQL text and parameters is all in use");
    charge->size += size;
    return STATUS_OK;
}

/* Safe to repeat. */
static inline void charge_free(struct charge *charge) {
    if (charge->size > 0)
        quota_give(charge->quota, charge->tenant, charge->size);
    charge->size = 0;
}
