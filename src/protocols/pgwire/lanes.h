/* Where backend.c's work may run: on the loop, or on which pool. */
#pragma once

#include "protocols/pgwire/backend_internal.h"
#include "protocols/pgwire/sniff.h"

enum {
    MAX_LIGHT_ADVANCES = 64 /* in one step, after which a pipeline goes on with a worker */
};

/* One call of backend_step. */
struct step {
    enum backend_lane lane;
    struct reader input;
    unsigned light_advances;
    bool stopped;
    enum backend_need need; /* once stopped */
};

static inline bool stop(struct step *step, enum backend_need need) {
    step->stopped = true;
    step->need = need;
    return false;
}

/* Whether work for that lane may go ahead. If not, the step stops and asks for it. */
static inline bool enter(const struct backend *b, struct step *step, enum backend_lane lane) {
    if (step->lane != lane)
        return stop(step, lane == LANE_QUERY ? BACKEND_QUERY_LANE : BACKEND_INGEST_LANE);
    /* An answer that is due must not wait behind a query, which may be slow. */
    return lane != LANE_QUERY || b->released == 0 || stop(step, BACKEND_ROOM);
}

/* Whether the loop itself may take a message of that size: nothing that it could end, fail or let
 * go of would block. Statements that turn out to need a worker decline; see sql/light.h. */
static inline bool stays_on_loop(const struct backend *b, struct step *step, size_t size) {
    return step->lane == LANE_LOOP && size <= LIGHT_MAX_SIZE &&
           step->light_advances++ < MAX_LIGHT_ADVANCES && session_is_light(b->session) &&
           portals_are_light(b);
}

static inline bool enter_for_statement(const struct backend *b, struct step *step,
                                       enum backend_lane lane, size_t size) {
    return (lane == LANE_QUERY && stays_on_loop(b, step, size)) || enter(b, step, lane);
}

/* A COPY begins where its data will go, so that a full query pool does not hold it up. */
static inline enum backend_lane lane_of(struct bytes sql) {
    return sniff_copy_in(sql) ? LANE_INGEST : LANE_QUERY;
}

/* For brief work that may block. */
static inline bool enter_any_worker(struct step *step) {
    return step->lane != LANE_LOOP || stop(step, BACKEND_INGEST_LANE);
}
