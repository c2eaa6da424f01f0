/* Prepared statements: making one, binding its parameters, and closing it. */
#include <stdio.h>
#include <stdlib.h>

#include "protocols/flight/caller.h"
#include "protocols/flight/inflow.h"
#include "protocols/flight/sql/charge.h"
#include "protocols/flight/sql/handlers.h"
#include "sql/syntax/command.h"

#define MAX_BOUND_SIZE (64 * MIB)

static void destroy_prepared(struct locker_item *item) {
    struct prepared *prepared = CONTAINER_OF(item, struct prepared, item);
    placeholders_free(&prepared->text);
    schema_release(prepared->types);
    backlog_free(&prepared->bound);
    pthread_mutex_destroy(&prepared->mutex);
    free(prepared);
}

static size_t size_of_text(const struct prepared *prepared) {
    return sizeof *prepared + prepared->text.sql.capacity + prepared->text.names.capacity;
}

enum status prepared_find(const struct request *request, ProtobufCBinaryData handle,
                          struct prepared **out, struct error *err) {
    struct locker_item *item = locker_find(request->service->sql->prepared,
                                           call_user(request->call)->id, protobuf_bytes(handle));
    if (!item)
        return error_set(err, STATUS_NO_STATEMENT,
                         "no such prepared statement: it has been closed, has expired, or is "
                         "another user's");
    *out = CONTAINER_OF(item, struct prepared, item);
    return STATUS_OK;
}

enum status prepared_supply(struct prepared *prepared, struct execution *execution,
                            struct error *err) {
    if (prepared->text.count == 0)
        return STATUS_OK;
    pthread_mutex_lock(&prepared->mutex);
    enum status status = prepared->types && !prepared->is_spent
                             ? execution_bind(execution, prepared->types, &prepared->bound, err)
                             : binding_refuse_none(&prepared->text, err);
    prepared->is_spent = prepared->binds_once;
    pthread_mutex_unlock(&prepared->mutex);
    return status;
}

void prepared_note_result(struct prepared *prepared, const struct locker_item *result) {
    pthread_mutex_lock(&prepared->mutex);
    memcpy(prepared->last_result, result->handle, sizeof result->handle);
    pthread_mutex_unlock(&prepared->mutex);
}

void prepared_neglect_result(struct flight_sql *sql, struct prepared *prepared) {
    uint8_t handle[LOCKER_HANDLE_SIZE];
    pthread_mutex_lock(&prepared->mutex);
    memcpy(handle, prepared->last_result, sizeof handle);
    pthread_mutex_unlock(&prepared->mutex);
    results_neglect(sql, prepared->item.user, bytes_of(handle, sizeof handle));
}

/* ---- CreatePreparedStatement. ---- */

struct preparing {
    const struct request *request;
    struct origin origin;
    struct prepared *prepared;
    struct statement *statement;
};

/* Such a failure may be only for want of the parameters' types, which come with their values. */
static bool may_need_types(enum status status) {
    return status == STATUS_AMBIGUOUS_FUNCTION || status == STATUS_NO_FUNCTION ||
           status == STATUS_BAD_STATEMENT || status == STATUS_INVALID ||
           status_family(status) == STATUS_BAD_TYPE || status_family(status) == STATUS_BAD_VALUE;
}

/* The JDBC driver writes milliseconds into a time or timestamp of any unit. */
static bool binds_millis(const struct call *call) {
    return caller_of(call) == CALLER_JAVA;
}

/* Clients bind by this schema, and cannot bind to the null type. */
static enum status describe_parameters(struct buffer *out, const struct call *call,
                                       const struct placeholders *text,
                                       const struct schema *inferred, struct error *err) {
    struct arena arena = {0};
    struct field *fields = arena_alloc(&arena, text->count + 1, sizeof *fields);
    struct reader names = reader_of(buffer_bytes(&text->names));
    struct ipc_column *forms = arena_alloc(&arena, text->count + 1, sizeof *forms);
    struct ipc_column form = {.is_nullable = true, .in_millis = binds_millis(call)};
    bool allocated = fields && forms;
    for (size_t i = 0; allocated && i < text->count; i++) {
        char number[24];
        (void)snprintf(number, sizeof number, "$%zu", i + 1);
        bool known = inferred && i < inferred->count && inferred->fields[i].type.id != TYPE_NULL;
        fields[i].type = known ? inferred->fields[i].type : (struct type){.id = TYPE_VARCHAR};
        fields[i].name =
            names.left > 0 ? read_string(&names) : arena_string(&arena, bytes_of_string(number));
        forms[i] = form;
        allocated = fields[i].name != NULL;
    }
    if (allocated)
        ipc_write_exact_schema(out, fields, forms, text->count);
    arena_free(&arena);
    return allocated ? buffer_check(out, err) : error_no_memory(err);
}

static bool reads_like_a_query(struct bytes sql) {
    struct arena arena = {0};
    struct command command;
    struct error ignored;
    bool is_query = command_parse(sql, &arena, &command, &ignored) == STATUS_OK &&
                    (command.kind == COMMAND_QUERY || command.returning.size > 0);
    arena_free(&arena);
    return is_query;
}

struct description {
    struct schema *parameters, *columns; /* borrowed; may be NULL */
    bool has_rows;
};

/* A script is described by its last statement, which may depend on those before. Without a session
 * nothing is planned. */
static enum status describe(struct preparing *p, struct session *session, struct description *out,
                            struct error *err) {
    const struct placeholders *text = &p->prepared->text;
    struct bytes rest = buffer_bytes(&text->sql), last = {0};
    size_t statements = 0;
    for (struct bytes next; sql_next_statement(&rest, &next); statements++)
        last = next;
    if (statements > 1 && text->count > 0)
        return error_set(err, STATUS_SYNTAX, "SQL with parameters must be a single statement");
    if (!session) {
        out->has_rows = reads_like_a_query(last);
        return STATUS_OK;
    }
    enum status status = session_prepare(session, last, NULL, &p->statement, err);
    if (status == STATUS_OK)
        status = statement_describe(p->statement, &out->parameters, &out->columns, err);
    /* As in "x IN ?", where no stand-in for an open type fits. */
    if (status == STATUS_SYNTAX && p->statement && text->count > 0)
        status = STATUS_BAD_TYPE;
    out->has_rows = status == STATUS_OK ? out->columns != NULL : reads_like_a_query(last);
    bool may_yet_work =
        statements > 1 ? status < STATUS_CANCELLED : text->count > 0 && may_need_types(status);
    return may_yet_work ? STATUS_OK : status;
}

static enum status announce(struct preparing *p, const struct description *description,
                            struct error *err) {
    struct buffer parameters = {0}, columns = {0};
    struct prepared *prepared = p->prepared;
    describe_columns(&columns, description->columns);
    enum status status = buffer_check(&columns, err);
    if (status == STATUS_OK)
        status = describe_parameters(&parameters, p->request->call, &prepared->text,
                                     description->parameters, err);
    if (status == STATUS_OK)
        status = locker_add(p->request->service->sql->prepared, &prepared->item,
                            size_of_text(prepared), err);
    if (status == STATUS_OK) {
        Pb__ActionCreatePreparedStatementResult result =
            PB__ACTION_CREATE_PREPARED_STATEMENT_RESULT__INIT;
        PROTOBUF_SET(&result, prepared_statement_handle,
                     protobuf_field(locker_handle(&prepared->item)));
        PROTOBUF_SET(&result, parameter_schema, protobuf_field(buffer_bytes(&parameters)));
        PROTOBUF_SET(&result, is_update, !description->has_rows);
        if (description->columns || !description->has_rows)
            PROTOBUF_SET(&result, dataset_schema, protobuf_field(buffer_bytes(&columns)));
        request_give_result(p->request, &result.base);
    }
    buffer_free(&parameters);
    buffer_free(&columns);
    return status;
}

static enum call_next prepare(struct call *call, struct session *session, void *state,
                              struct error *err) {
    struct preparing *p = state;
    const Pb__ActionCreatePreparedStatementRequest *asked = (const void *)p->request->command;
    struct description description = {0};
    if (!(p->prepared = malloc(sizeof *p->prepared))) {
        (void)error_no_memory(err);
        return CALL_FAILED;
    }
    *p->prepared = (struct prepared){.item = {destroy_prepared, call_user(call)->id, 1},
                                     .origin = p->origin,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER};
    p->prepared->origin.follows = true;
    return placeholders_number(protobuf_bytes(asked->query), &p->prepared->text, err) ||
                   describe(p, session, &description, err) || announce(p, &description, err)
               ? CALL_FAILED
               : CALL_DONE;
}

static enum call_next prepare_unplanned(struct call *call, void *state, struct error *err) {
    return prepare(call, NULL, state, err);
}

static void end_preparing(void *state) {
    struct preparing *p = state;
    statement_release(p->statement);
    if (p->prepared)
        locker_release(&p->prepared->item);
}

enum status prepared_create_handle(const struct request *request, struct error *err) {
    static const struct session_job job = {prepare, end_preparing};
    static const struct call_job without_session = {prepare_unplanned, .destroy = end_preparing};
    const Pb__ActionCreatePreparedStatementRequest *asked = (const void *)request->command;
    struct preparing *p = arena_alloc(call_arena(request->call), 1, sizeof *p);
    if (!p)
        return error_no_memory(err);
    p->request = request;
    if (origin_of(request, protobuf_bytes(asked->transaction_id), &p->origin, err))
        return error_status(err);
    /* Drivers prepare everything, even the ROLLBACK that a lost or a stuck session needs. */
    if (loan_verdict_of(protobuf_bytes(asked->query)) == VERDICT_NONE)
        return borrow_loan(request, LOAN_STATEMENT, &p->origin, &job, p, WORK_QUERY, err);
    call_attach(request->call, &without_session, p, WORK_INGEST);
    return STATUS_OK;
}

/* ---- Binding. ---- */

struct binder {
    const struct request *request;
    struct prepared *prepared;
    struct inflow inflow;
    struct binding binding;
    struct backlog rows;
    struct charge charge;
};

static void finish_binding(struct binder *b) {
    struct prepared *prepared = b->prepared;
    size_t size = size_of_text(prepared) + b->rows.memory;
    pthread_mutex_lock(&prepared->mutex);
    struct schema *old_types = prepared->types;
    struct backlog old_rows = prepared->bound;
    prepared->types = b->binding.types;
    prepared->bound = b->rows;
    prepared->is_spent = false;
    /* ADBC binds before each run, but for a batch of no rows, which must not repeat a write. */
    prepared->binds_once = caller_of(b->request->call) == CALLER_ADBC;
    pthread_mutex_unlock(&prepared->mutex);
    b->binding.types = old_types;
    b->rows = old_rows;
    locker_resize(b->request->service->sql->prepared, &prepared->item, size);
}

static enum status acknowledge_binding(struct binder *b, struct error *err) {
    Pb__DoPutPreparedStatementResult result = PB__DO_PUT_PREPARED_STATEMENT_RESULT__INIT;
    PROTOBUF_SET(&result, prepared_statement_handle,
                 protobuf_field(locker_handle(&b->prepared->item)));
    return acknowledge_with(b->request, &result.base, err);
}

static enum status take_event(struct binder *b, enum inflow_event *event, struct error *err) {
    struct batch *batch = NULL;
    enum status status = inflow_next(&b->inflow, event, &batch, err);
    if (status == STATUS_OK && *event == INFLOW_SCHEMA)
        status = binding_init(&b->binding, &b->prepared->text, b->inflow.schema, err);
    if (batch)
        status = binding_add(&b->binding, batch, &b->rows, err);
    batch_release(batch);
    if (status == STATUS_OK && b->rows.memory > MAX_BOUND_SIZE)
        return error_set(err, STATUS_TOO_LARGE,
                         "a query's parameters take at most %zu MiB; an update's have no limit",
                         MAX_BOUND_SIZE / MIB);
    return status == STATUS_OK ? charge_add(&b->charge, b->rows.memory - b->charge.size, err)
                               : status;
}

static enum call_next bind_rows(struct call *call, void *state, struct error *err) {
    struct binder *b = state;
    const Pb__CommandPreparedStatementQuery *command = (const void *)b->request->command;
    (void)call;
    if (!b->prepared &&
        prepared_find(b->request, command->prepared_statement_handle, &b->prepared, err))
        return CALL_FAILED;
    for (enum inflow_event event = INFLOW_NOTE; event != INFLOW_END;) {
        if (take_event(b, &event, err))
            return CALL_FAILED;
        if (event == INFLOW_WAIT)
            return CALL_WAIT;
    }
    finish_binding(b);
    return acknowledge_binding(b, err) ? CALL_FAILED : CALL_DONE;
}

static void end_binding(void *state) {
    struct binder *b = state;
    inflow_free(&b->inflow);
    binding_free(&b->binding);
    backlog_free(&b->rows);
    charge_free(&b->charge);
    if (b->prepared)
        locker_release(&b->prepared->item);
}

enum status prepared_bind_handle(const struct request *request, struct error *err) {
    static const struct call_job job = {.step = bind_rows, .destroy = end_binding};
    struct binder *b = arena_alloc(call_arena(request->call), 1, sizeof *b);
    if (!b)
        return error_no_memory(err);
    b->request = request;
    b->charge = charge_of(request);
    b->inflow = (struct inflow){request->call, request->service->config.max_message_size};
    call_attach(request->call, &job, b, WORK_INGEST);
    return STATUS_OK;
}

/* ---- Closing. ---- */

/* One that is gone already is as closed as it can be. */
static enum status close_prepared(const struct request *request, struct error *err) {
    const Pb__ActionClosePreparedStatementRequest *asked = (const void *)request->command;
    struct flight_sql *sql = request->service->sql;
    struct prepared *prepared;
    if (prepared_find(request, asked->prepared_statement_handle, &prepared, err))
        return STATUS_OK;
    prepared_neglect_result(sql, prepared);
    locker_remove(sql->prepared, &prepared->item);
    locker_release(&prepared->item);
    return STATUS_OK;
}

enum status prepared_close_handle(const struct request *request, struct error *err) {
    return handle_on_worker(request, close_prepared, err);
}

static bool has_origin(const struct locker_item *item, const void *context) {
    const struct origin *own = &CONTAINER_OF(item, const struct prepared, item)->origin;
    const struct origin *origin = context;
    return own->kind == origin->kind && own->key == origin->key;
}

void prepared_close_all(struct flight_sql *sql, int64_t user, const struct origin *origin) {
    locker_remove_matching(sql->prepared, user, has_origin, origin);
}
