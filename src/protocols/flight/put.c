/* A step acknowledges what has become durable, and then puts messages on the conveyor until it is
 * full. However the input ends, the batches before that are committed and acknowledged first. */
#include "protocols/flight/put.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/metrics.h"
#include "protocols/flight/inflow.h"
#include "protocols/flight/path.h"
#include "protocols/flight/put_acks.h"
#include "protocols/flight/put_stamp.h"

/* A step gives way to others after staging about this much. */
#define TURN_SIZE (4 * MIB)
#define EVENT_COST (4 * KIB)
enum {
    HEADER_NAME_SIZE = 64
};

METRIC(rows_in, METRIC_COUNTER, "weir_flight_ingest_rows_total",
       "Rows stored and acknowledged by DoPut and DoExchange.");
METRIC(duplicates, METRIC_COUNTER, "weir_flight_duplicate_batches_total",
       "Batches that a Flight producer sent again, and that were not stored again.");

enum phase {
    PHASE_READING,
    PHASE_OPENING, /* a batch that is yet to begin, perhaps because another call has its producer */
    PHASE_ASKING,  /* for a producer's sequence, once the batches before that are durable */
    PHASE_DRAINING, /* no more is read; `failure` says why, unless the client has finished */
};

struct put {
    const struct request *request;
    struct inflow inflow;
    struct conveyor *conveyor;
    enum phase phase;
    struct put_stamp stamp;
    struct error failure;
    atomic_bool is_waiting; /* for another call, which will not say when it is done */
    atomic_bool is_barred;

    uint64_t batches; /* that are durable */
    struct append_tally tally;
    struct put_acks acks;
    struct buffer text;
};

/* ---- Acknowledging. ---- */

static enum status send_ack(struct put *put, struct error *err) {
    put->text.size = 0;
    put_ack_write(&put->text, put_acks_take(&put->acks));
    if (buffer_check(&put->text, err))
        return error_status(err);
    request_acknowledge(put->request, buffer_bytes(&put->text));
    return STATUS_OK;
}

static enum status send_acks(struct put *put, struct error *err) {
    while (!put_acks_are_empty(&put->acks) && !call_is_behind(put->request->call))
        if (send_ack(put, err))
            return error_status(err);
    return STATUS_OK;
}

static enum status add_ack(struct put *put, struct ack ack, struct error *err) {
    ack.rows = put->tally.rows;
    ack.dead_letters = put->tally.dead_letters;
    return put_acks_add(&put->acks, ack, err) ? error_status(err) : send_acks(put, err);
}

static enum status acknowledge(struct put *put, struct error *err) {
    for (struct conveyed batch; conveyor_take(put->conveyor, &batch);) {
        enum ack_kind kind = batch.is_duplicate    ? ACK_DUPLICATE
                             : batch.sequence >= 0 ? ACK_STORED
                                                   : ACK_PLAIN;
        put->batches++;
        put->tally.rows += batch.tally.rows;
        put->tally.dead_letters += batch.tally.dead_letters;
        if (batch.is_duplicate)
            metric_add(&duplicates, 1);
        else
            metric_add(&rows_in, (int64_t)batch.tally.rows);
        struct ack ack = {
            .sequence = batch.sequence, .kind = kind, .has_dead_letters = batch.sets_aside};
        if (add_ack(put, ack, err))
            return error_status(err);
    }
    return send_acks(put, err);
}

static enum status answer(struct put *put, struct error *err) {
    int64_t last = conveyor_last_sequence(put->conveyor, put_stamp_view(&put->stamp).producer);
    put->phase = PHASE_READING;
    return add_ack(put, (struct ack){.sequence = last, .kind = ACK_ANSWER}, err);
}

/* ---- Reading. ---- */

/* What is left of a step. It ends at 0, or at once if it has to wait. */
struct turn {
    size_t left;
    bool waits;
};

static enum status open_batch(struct put *put, struct turn *turn, struct error *err) {
    bool is_open = false;
    if (conveyor_begin(put->conveyor, put_stamp_view(&put->stamp), put->inflow.is_sliced, &is_open,
                       err))
        return error_status(err);
    put->phase = is_open ? PHASE_READING : PHASE_OPENING;
    put->is_waiting = turn->waits = !is_open;
    return STATUS_OK;
}

static enum status read_stamp(struct put *put, bool has_batch, struct error *err) {
    if (put_stamp_read(put->inflow.metadata, has_batch, &put->stamp, err))
        return error_status(err);
    if (has_batch || put->stamp.producer_size > 0)
        put->phase = has_batch ? PHASE_OPENING : PHASE_ASKING;
    return STATUS_OK;
}

static enum status read_event(struct put *put, struct turn *turn, struct error *err) {
    enum inflow_event event = INFLOW_WAIT;
    struct batch *rows = NULL;
    if (inflow_next(&put->inflow, &event, &rows, err))
        return error_status(err);
    turn->left -= MIN(turn->left, EVENT_COST + (rows ? batch_size(rows) : 0));
    enum status status = STATUS_OK;
    switch (event) {
    case INFLOW_WAIT:
        turn->waits = true;
        break;
    case INFLOW_SCHEMA: /* Go's client repeats the first batch's metadata here */
        status = conveyor_describe(put->conveyor, put->inflow.schema, err);
        break;
    case INFLOW_BEGIN:
    case INFLOW_NOTE:
        status = read_stamp(put, event == INFLOW_BEGIN, err);
        break;
    case INFLOW_ROWS:
        status = conveyor_add(put->conveyor, rows, err);
        if (!put->inflow.is_sliced) /* so that it is committed before the step gives way */
            turn->left = MAX(turn->left, 1);
        break;
    case INFLOW_FINISH:
        status = conveyor_finish(put->conveyor, err);
        break;
    case INFLOW_END:
        put->phase = PHASE_DRAINING;
        break;
    }
    batch_release(rows);
    return status;
}

static enum status advance(struct put *put, struct turn *turn, struct error *err) {
    struct call *call = put->request->call;
    if (put->inflow.in_batch && put->phase == PHASE_READING)
        return read_event(put, turn, err);
    if (acknowledge(put, err))
        return error_status(err);
    if (call_is_stopping(call) && (put->phase != PHASE_READING || !call_input_ended(call)))
        return error_set(err, STATUS_UNAVAILABLE, "the server is stopping");
    enum conveyor_state state = conveyor_state(put->conveyor, err);
    turn->waits = state == CONVEYOR_FULL || state == CONVEYOR_FAILED ||
                  (put->phase == PHASE_ASKING && state != CONVEYOR_EMPTY);
    if (turn->waits)
        return STATUS_OK;
    if (put->phase == PHASE_ASKING)
        return answer(put, err);
    return put->phase == PHASE_OPENING ? open_batch(put, turn, err) : read_event(put, turn, err);
}

static enum status take_turn(struct put *put, struct error *err) {
    struct turn turn = {TURN_SIZE};
    if (atomic_exchange(&put->is_barred, false) && conveyor_check_rights(put->conveyor, err))
        return error_status(err);
    while (put->phase != PHASE_DRAINING && !turn.waits && turn.left > 0)
        if (advance(put, &turn, err))
            return error_status(err);
    /* Not CALL_AGAIN, which waits for the client to read. */
    if (put->phase != PHASE_DRAINING && !turn.waits)
        call_wake(put->request->call);
    return STATUS_OK;
}

/* ---- The job. ---- */

/* The acknowledgements that the client is not reading would keep the error from it, and it may not
 * read until that has stopped it writing. */
static enum call_next fail(struct put *put, struct error *err) {
    struct error unwanted;
    put_acks_collapse(&put->acks);
    if (!put_acks_are_empty(&put->acks))
        (void)!send_ack(put, &unwanted);
    if (put->batches > 0)
        error_format_prefix(err, "after %" PRIu64 " stored %s (%" PRIu64 " %s)", put->batches,
                            put->batches == 1 ? "batch" : "batches", put->tally.rows,
                            put->tally.rows == 1 ? "row" : "rows");
    return CALL_FAILED;
}

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct put *put = state;
    if (put->failure.status == STATUS_OK &&
        ((put->phase != PHASE_DRAINING && take_turn(put, err)) ||
         conveyor_dispatch(put->conveyor, err))) {
        put->failure = *err;
        put->phase = PHASE_DRAINING;
        conveyor_halt(put->conveyor);
        inflow_free(&put->inflow);
    }
    if (acknowledge(put, err))
        return CALL_FAILED;
    enum conveyor_state conveying = conveyor_state(put->conveyor, err);
    if (conveying == CONVEYOR_FAILED)
        return fail(put, err);
    if (put->phase != PHASE_DRAINING || conveying != CONVEYOR_EMPTY)
        return CALL_WAIT;
    if (put->failure.status) {
        *err = put->failure;
        return fail(put, err);
    }
    if (call_is_stopping(call) && !put_acks_are_empty(&put->acks)) {
        put_acks_collapse(&put->acks);
        return send_ack(put, err) ? CALL_FAILED : CALL_DONE;
    }
    return put_acks_are_empty(&put->acks) ? CALL_DONE : CALL_WAIT;
}

/* It leaves the failing to a step, which first acknowledges what is durable. */
static enum status check(void *state, struct error *err) {
    (void)err;
    struct put *put = state;
    bool is_barred = conveyor_is_barred(put->conveyor);
    if (is_barred)
        put->is_barred = true;
    if (is_barred || put->is_waiting)
        call_wake(put->request->call);
    return STATUS_OK;
}

static void destroy(void *state) {
    struct put *put = state;
    inflow_free(&put->inflow);
    conveyor_destroy(put->conveyor);
    put_acks_free(&put->acks);
    buffer_free(&put->text);
    free(put);
}

static void hold(void *call) {
    call_hold(call);
}

static void release(void *call) {
    call_release(call);
}

/* on_error is weir-on-error, since some proxies drop headers with underscores. */
static enum status find_target(const struct request *request, struct ingest_target *out,
                               struct error *err) {
    if (path_read(request, TOPIC_WRITE, out, err))
        return error_status(err);
    for (enum input_option i = 0; i < INPUT_OPTION_COUNT; i++) {
        char name[HEADER_NAME_SIZE];
        snprintf(name, sizeof name, "weir-%s", input_option_names[i]);
        for (char *at = name; (at = strchr(at, '_'));)
            *at = '-';
        out->options[i] = call_header(request->call, name);
    }
    return STATUS_OK;
}

enum status put_begin(const struct request *request, struct error *err) {
    static const struct call_job job = {.step = step, .check = check, .destroy = destroy};
    const struct flight_config *config = &request->service->config;
    struct call *call = request->call;
    struct ingest_target target;
    struct put *put = calloc(1, sizeof *put);
    if (!put)
        return error_no_memory(err);
    if (call_meter(call, err) || find_target(request, &target, err) ||
        conveyor_create(config->service, call_user(call), &target,
                        (struct conveyor_host){hold, release, call}, &put->conveyor, err)) {
        free(put);
        return error_status(err);
    }
    put->request = request;
    put->inflow = (struct inflow){call, config->max_message_size};
    call_attach(call, &job, put, WORK_INGEST);
    return STATUS_OK;
}
