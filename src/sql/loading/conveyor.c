#include "sql/loading/conveyor.h"

#include <pthread.h>
#include <stdlib.h>

#include "sql/loading/ingest_state.h"
#include "sql/loading/typed.h"
#include "sql/service_state.h"

/* A load of this size is worth a sync of its own, so it is made ready behind the one under way. */
#define WORTHY_LOAD_SIZE MIB
/* Well below what would spill to a side file. */
#define FULL_LOAD_SIZE (8 * MIB)
#define MAX_UNDER_WAY_SIZE (32 * MIB)
enum {
    FULL_LOAD_BATCHES = 4096,
    MAX_UNDER_WAY = 4, /* loads */
};

/* The batches of one commit. */
struct load {
    struct conveyor *conveyor;
    struct append *append;           /* NULL from its commit on */
    struct consignment *consignment; /* the append's, once a batch has had a stamp */
    struct log_numbering numbering;
    struct buffer batches; /* struct conveyed, for each that is finished */
    size_t size;
    struct load *next;
};

struct conveyor {
    struct ingest *ingest; /* which borrows the open load's append */
    struct conveyor_host host;
    struct schema *columns;
    struct typed_loader *typed;
    uint64_t version; /* of the lake, when `typed` was made */
    uint64_t rows;    /* that have been added */

    struct load *open; /* or NULL */
    bool in_batch;
    struct conveyed batch;
    struct append_tally before; /* the open load's, when the batch began */

    /* The sealed loads, oldest first: durable ones, then `pending` and those that wait for it. */
    struct load *sealed;
    size_t taken; /* batches of the first */

    pthread_mutex_t mutex; /* guards the rest, and the links of the sealed loads */
    struct load **sealed_end;
    struct load *pending;             /* being committed, or failed; NULL if all are durable */
    size_t under_way, under_way_size; /* from `pending` on */
    struct error failure;
};

static size_t count_batches(const struct load *load) {
    return load->batches.size / sizeof(struct conveyed);
}

static void load_destroy(struct load *load) {
    if (!load)
        return;
    append_abort(load->append);
    buffer_free(&load->batches);
    free(load);
}

static struct load *take_open(struct conveyor *c) {
    struct load *load = c->open;
    if (load)
        c->ingest->append = NULL;
    c->open = NULL;
    return load;
}

enum status conveyor_create(struct sql_service *service, const struct user *user,
                            const struct ingest_target *target, struct conveyor_host host,
                            struct conveyor **out, struct error *err) {
    struct conveyor *c = malloc(sizeof *c);
    if (!c)
        return error_no_memory(err);
    *c = (struct conveyor){.host = host, .sealed_end = &c->sealed};
    pthread_mutex_init(&c->mutex, NULL);
    if (ingest_begin(service, user, target, &c->ingest, err) ||
        typed_check_options(c->ingest, err)) {
        conveyor_destroy(c);
        return error_status(err);
    }
    *out = c;
    return STATUS_OK;
}

void conveyor_destroy(struct conveyor *c) {
    if (!c)
        return;
    for (struct load *load = c->sealed, *next; load; load = next) {
        next = load->next;
        load_destroy(load);
    }
    load_destroy(take_open(c));
    typed_destroy(c->typed);
    ingest_abort(c->ingest);
    schema_release(c->columns);
    pthread_mutex_destroy(&c->mutex);
    free(c);
}

/* ---- Committing. ---- */

static void commit(struct load *load);

/* The next commit starts from here, so the disk does not wait for a worker. */
static void committed(void *context, const struct error *err) {
    struct load *load = context, *next = NULL;
    struct conveyor *c = load->conveyor;
    pthread_mutex_lock(&c->mutex);
    if (err) {
        c->failure = *err;
    } else {
        c->pending = next = load->next;
        c->under_way--;
        c->under_way_size -= load->size;
    }
    pthread_mutex_unlock(&c->mutex);
    if (next)
        commit(next);
    c->host.release(c->host.context);
}

static void commit(struct load *load) {
    struct append *append = load->append;
    load->append = NULL;
    load->conveyor->host.hold(load->conveyor->host.context);
    append_commit(append, NULL, NULL, (struct completion){committed, load});
}

/* Between batches. A failure drops the load. */
static enum status seal(struct conveyor *c, struct error *err) {
    struct load *load = take_open(c);
    struct append_mark unused;
    if (!load || count_batches(load) == 0) {
        load_destroy(load);
        return STATUS_OK;
    }
    /* The mark packs the small batches, which the log's thread would otherwise have to. */
    if (ingest_check_rights(c->ingest, err) || append_mark(load->append, &unused, err)) {
        load_destroy(load);
        return error_status(err);
    }
    pthread_mutex_lock(&c->mutex);
    *c->sealed_end = load;
    c->sealed_end = &load->next;
    c->under_way++;
    c->under_way_size += load->size;
    bool is_first = !c->pending;
    c->pending = is_first ? load : c->pending;
    pthread_mutex_unlock(&c->mutex);
    if (is_first)
        commit(load);
    return STATUS_OK;
}

static size_t count_under_way(struct conveyor *c) {
    pthread_mutex_lock(&c->mutex);
    size_t count = c->under_way;
    pthread_mutex_unlock(&c->mutex);
    return count;
}

enum status conveyor_dispatch(struct conveyor *c, struct error *err) {
    if (c->in_batch || count_under_way(c) > 0)
        return STATUS_OK;
    if (!c->open) /* an idle writer must not keep its user's engine open */
        evaluator_disconnect(&c->ingest->evaluator);
    return seal(c, err);
}

void conveyor_halt(struct conveyor *c) {
    struct error unwanted;
    if (c->open && c->in_batch) {
        struct append_tally now = append_staged(c->open->append);
        if (now.rows != c->before.rows || now.dead_letters != c->before.dead_letters)
            load_destroy(take_open(c));
    }
    c->in_batch = false;
    (void)!seal(c, &unwanted);
}

bool conveyor_take(struct conveyor *c, struct conveyed *out) {
    pthread_mutex_lock(&c->mutex);
    struct load *load = c->sealed != c->pending ? c->sealed : NULL;
    bool is_last = load && c->taken + 1 == count_batches(load);
    if (is_last && !(c->sealed = load->next))
        c->sealed_end = &c->sealed;
    pthread_mutex_unlock(&c->mutex);
    if (!load)
        return false;
    *out = ((struct conveyed *)load->batches.data)[c->taken];
    c->taken = is_last ? 0 : c->taken + 1;
    if (is_last)
        load_destroy(load);
    return true;
}

enum conveyor_state conveyor_state(struct conveyor *c, struct error *err) {
    enum conveyor_state state = CONVEYOR_MOVING;
    pthread_mutex_lock(&c->mutex);
    if (c->failure.status && c->sealed == c->pending) {
        *err = c->failure;
        state = CONVEYOR_FAILED;
    } else if (c->failure.status || c->under_way >= MAX_UNDER_WAY ||
               (c->under_way > 1 && c->under_way_size >= MAX_UNDER_WAY_SIZE) ||
               (c->under_way_size >= WORTHY_LOAD_SIZE && append_is_crowded(c->ingest->lake))) {
        state = CONVEYOR_FULL;
    } else if (!c->sealed && (!c->open || count_batches(c->open) == 0)) {
        state = CONVEYOR_EMPTY;
    }
    pthread_mutex_unlock(&c->mutex);
    return state;
}

/* ---- Staging. ---- */

static enum status open_load(struct conveyor *c, struct error *err) {
    struct ingest *ingest = c->ingest;
    if (c->open)
        return STATUS_OK;
    if (!ingest->append && append_begin(ingest->lake, NULL, &ingest->append, err))
        return error_status(err);
    if (!(c->open = malloc(sizeof *c->open)))
        return error_no_memory(err);
    *c->open = (struct load){c, ingest->append, .numbering = {ingest->table->id}};
    return STATUS_OK;
}

/* So that a batch sent after ALTER TABLE has returned is read by the new definition and options. */
static enum status follow_table(struct conveyor *c, struct error *err) {
    struct ingest *ingest = c->ingest;
    uint64_t version = lake_version(ingest->lake);
    if (c->typed && version == c->version)
        return STATUS_OK;
    c->version = version;
    typed_destroy(c->typed);
    c->typed = NULL;
    if ((ingest->table && ingest_refresh(ingest, err)) || ingest_warm_up(ingest, err))
        return error_status(err);
    return typed_create(ingest, c->columns, &c->typed, err);
}

enum status conveyor_describe(struct conveyor *c, struct schema *columns, struct error *err) {
    c->columns = schema_retain(columns);
    return follow_table(c, err);
}

/* Those who hold different tokens for a table are kept apart, as users are. */
static struct producer_scope scope_of(const struct ingest *ingest) {
    return (struct producer_scope){ingest->has_table_token ? -ingest->user.token : ingest->user.id,
                                   ingest->table->id};
}

static enum status judge(struct conveyor *c, struct stamp stamp, enum shipment_verdict *verdict,
                         struct error *err) {
    struct load *load = c->open;
    if (!load->consignment) {
        if (append_consign(load->append, scope_of(c->ingest), (uintptr_t)c, &load->consignment,
                           err))
            return error_status(err);
        append_number(load->append, &load->numbering, 0);
    }
    if (consignment_judge_serial(load->consignment, stamp.producer, stamp.sequence, verdict, err) ||
        *verdict == SHIPMENT_OUT_OF_ORDER)
        return error_prefix(err, "producer \"%.*s\"", BYTES_ARG(stamp.producer));
    return STATUS_OK;
}

enum status conveyor_begin(struct conveyor *c, struct stamp stamp, bool is_sliced, bool *is_open,
                           struct error *err) {
    enum shipment_verdict verdict = SHIPMENT_NEW;
    /* A batch that can fail halfway gets a load of its own, or it would take others with it. */
    bool is_closed =
        is_sliced || (c->open && c->open->consignment && consignment_is_full(c->open->consignment));
    *is_open = false;
    if ((is_closed && seal(c, err)) || follow_table(c, err) || open_load(c, err) ||
        (stamp.producer.size > 0 && judge(c, stamp, &verdict, err)))
        return error_status(err);
    if (verdict == SHIPMENT_ELSEWHERE) /* that writer may be waiting for this load in turn */
        return seal(c, err);
    if (!buffer_reserve(&c->open->batches, sizeof c->batch))
        return error_no_memory(err);
    c->batch = (struct conveyed){.sequence = stamp.sequence,
                                 .is_duplicate = verdict == SHIPMENT_DUPLICATE,
                                 .sets_aside = ingest_options(c->ingest)->sets_aside};
    c->before = append_staged(c->open->append);
    c->in_batch = *is_open = true;
    return STATUS_OK;
}

enum status conveyor_add(struct conveyor *c, struct batch *rows, struct error *err) {
    typed_count_from(c->typed, c->rows);
    c->rows += rows->rows;
    if (c->batch.is_duplicate) {
        c->batch.tally.rows += rows->rows;
        return STATUS_OK;
    }
    c->open->size += batch_size(rows);
    return typed_add(c->typed, rows, err);
}

enum status conveyor_finish(struct conveyor *c, struct error *err) {
    struct load *load = c->open;
    struct append_tally now = append_staged(load->append);
    if (!c->batch.is_duplicate) {
        c->batch.tally = (struct append_tally){now.rows - c->before.rows,
                                               now.dead_letters - c->before.dead_letters};
        if (c->batch.sequence >= 0)
            consignment_advance(load->consignment);
    }
    buffer_add(&load->batches, &c->batch, sizeof c->batch);
    c->in_batch = false;
    bool is_due = load->size >= FULL_LOAD_SIZE || count_batches(load) >= FULL_LOAD_BATCHES ||
                  (load->size >= WORTHY_LOAD_SIZE && count_under_way(c) <= 1);
    return is_due ? seal(c, err) : STATUS_OK;
}

/* ---- Asking. ---- */

int64_t conveyor_last_sequence(const struct conveyor *c, struct bytes producer) {
    const struct ingest *ingest = c->ingest;
    return ingest->table ? append_last_sequence(ingest->lake, scope_of(ingest), producer) : -1;
}

enum status conveyor_check_rights(struct conveyor *c, struct error *err) {
    if (!ingest_check_rights(c->ingest, err))
        return STATUS_OK;
    load_destroy(take_open(c));
    return error_status(err);
}

bool conveyor_is_barred(const struct conveyor *c) {
    const struct ingest *ingest = c->ingest;
    struct error unwanted;
    return control_admit(ingest->service->config.control, &ingest->user, &unwanted) ||
           catalogs_access(ingest->service->catalogs, &ingest->user, ingest->lake) < ingest->needs;
}
