/* SetSessionOptions, GetSessionOptions and CloseSession. */
#include <inttypes.h>

#include "columnar/numeral.h"
#include "protocols/flight/sql/handlers.h"
#include "sql/session/search_path.h"
#include "sql/session/variable.h"

enum {
    MAX_OPTIONS = 1000, /* in one request */

    /* SetSessionOptionsResult.ErrorValue and CloseSessionResult.Status in Flight.proto. */
    OPTION_INVALID_NAME = 1,
    OPTION_INVALID_VALUE = 2,
    OPTION_ERROR = 3,
    SESSION_CLOSED = 1,
};

/* ---- Setting. ---- */

/* As SET would take it. False for the empty value, which erases an option. */
static bool spell(struct buffer *out, const Pb__OptionValue *value, struct arena *arena) {
    char number[NUMERAL_TEXT_SIZE];
    if (!value)
        return false;
    if (value->has_string_value)
        buffer_add_bytes(out, protobuf_bytes(value->string_value));
    else if (value->has_bool_value)
        buffer_add_string(out, value->bool_value ? "on" : "off");
    else if (value->has_int64_value)
        buffer_printf(out, "%" PRId64, value->int64_value);
    else if (value->has_double_value)
        buffer_add(out, number,
                   (size_t)(put_real(number, value->double_value, TYPE_DOUBLE) - number));
    else if (!value->string_list_value)
        return false;
    const Pb__OptionValue__List *list = value->string_list_value;
    for (size_t i = 0; list && i < list->n_values; i++) {
        const char *name = arena_string(arena, protobuf_bytes(list->values[i]));
        out->failed |= !name;
        buffer_add_string(out, i > 0 ? ", " : "");
        search_path_write_name(out, name ? name : "");
    }
    return true;
}

static enum status choose(struct session *session, const char *name, const char *value,
                          struct error *err) {
    if (strcmp(name, "catalog") == 0)
        return session_choose_database(session, value, err);
    if (strcmp(name, "schema") == 0)
        return session_choose_schema(session, value, err);
    return session_choose_variable(session, name, value, err);
}

/* 0, or why it was not set. */
static int32_t set_one(struct session *session, const Pb__SessionOptions__Entry *option,
                       struct arena *arena) {
    struct error err;
    struct buffer text = {0};
    const char *name, *value = NULL;
    if (protobuf_text(option->key, "a name", arena, &name, &err) ||
        !(strcmp(name, "catalog") == 0 || strcmp(name, "schema") == 0 || variable_is_known(name)))
        return OPTION_INVALID_NAME;
    bool has_value = spell(&text, option->value, arena);
    enum status status = buffer_check(&text, &err);
    if (status == STATUS_OK && has_value)
        status = protobuf_text(protobuf_field(buffer_bytes(&text)), "a value", arena, &value, &err);
    if (status == STATUS_OK)
        status = choose(session, name, value, &err);
    buffer_free(&text);
    if (status == STATUS_OK)
        return 0;
    return status == STATUS_FIXED_SETTING || status >= STATUS_CANCELLED ? OPTION_ERROR
                                                                        : OPTION_INVALID_VALUE;
}

struct refusal {
    Pb__SetSessionOptionsResult__Entry entry;
    Pb__StatusResult why;
};

static bool add_refusal(Pb__SetSessionOptionsResult *result, ProtobufCBinaryData name, int32_t why,
                        struct arena *arena) {
    struct refusal *refusal = arena_alloc(arena, 1, sizeof *refusal);
    if (!refusal)
        return false;
    *refusal =
        (struct refusal){PB__SET_SESSION_OPTIONS_RESULT__ENTRY__INIT, PB__STATUS_RESULT__INIT};
    PROTOBUF_SET(&refusal->entry, key, name);
    PROTOBUF_SET(&refusal->why, status, why);
    refusal->entry.value = &refusal->why;
    result->errors[result->n_errors++] = &refusal->entry;
    return true;
}

/* A map has no order, and the schema is one of the catalog's, so the catalog goes first. */
static enum call_next set_options(struct call *call, struct session *session, void *state,
                                  struct error *err) {
    const struct request *request = state;
    const Pb__SessionOptions *asked = (const void *)request->command;
    struct arena *arena = call_arena(call);
    Pb__SetSessionOptionsResult result = PB__SET_SESSION_OPTIONS_RESULT__INIT;
    bool allocated = (result.errors = arena_alloc(arena, asked->n_session_options + 1,
                                                  sizeof(Pb__SetSessionOptionsResult__Entry *)));
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; allocated && i < asked->n_session_options; i++) {
            const Pb__SessionOptions__Entry *option = asked->session_options[i];
            bool is_due = bytes_is(protobuf_bytes(option->key), "catalog") == (pass == 0);
            int32_t why = is_due ? set_one(session, option, arena) : 0;
            allocated = !why || add_refusal(&result, option->key, why, arena);
        }
    }
    if (!allocated) {
        (void)error_no_memory(err);
        return CALL_FAILED;
    }
    request_give_result(request, &result.base);
    return CALL_DONE;
}

enum status options_set_handle(const struct request *request, struct error *err) {
    static const struct session_job job = {.step = set_options};
    const Pb__SessionOptions *asked = (const void *)request->command;
    struct origin origin;
    if (asked->n_session_options > MAX_OPTIONS)
        return error_set(err, STATUS_TOO_LARGE, "a request sets at most %d options", MAX_OPTIONS);
    if (origin_of(request, (struct bytes){0}, &origin, err))
        return error_status(err);
    if (origin.kind == ORIGIN_NONE)
        origin_issue_cookie(&origin, request->call);
    return borrow_loan(request, LOAN_OPTIONS, &origin, &job, (void *)request, WORK_QUERY, err);
}

/* ---- Getting. ---- */

struct shown {
    Pb__SessionOptions__Entry entry;
    Pb__OptionValue value;
};

/* Borrows both strings. */
static void show(Pb__SessionOptions *result, struct shown *room, const char *name,
                 const char *value) {
    struct shown *shown = &room[result->n_session_options];
    *shown = (struct shown){PB__SESSION_OPTIONS__ENTRY__INIT, PB__OPTION_VALUE__INIT};
    PROTOBUF_SET(&shown->entry, key, protobuf_field(bytes_of_string(name)));
    PROTOBUF_SET(&shown->value, string_value, protobuf_field(bytes_of_string(value)));
    shown->entry.value = &shown->value;
    result->session_options[result->n_session_options++] = &shown->entry;
}

static enum call_next get_options(struct call *call, struct session *session, void *state,
                                  struct error *err) {
    const char *database, *schema, *value;
    size_t count = 2;
    if (session_whereabouts(session, &database, &schema, err))
        return CALL_FAILED;
    for (const char *name = NULL; session_next_variable(session, &name, &value);)
        count++;
    Pb__SessionOptions result = PB__SESSION_OPTIONS__INIT;
    struct shown *room = arena_alloc(call_arena(call), count, sizeof *room);
    result.session_options =
        arena_alloc(call_arena(call), count, sizeof(Pb__SessionOptions__Entry *));
    if (!room || !result.session_options) {
        (void)error_no_memory(err);
        return CALL_FAILED;
    }
    show(&result, room, "catalog", database);
    show(&result, room, "schema", schema);
    for (const char *name = NULL; session_next_variable(session, &name, &value);)
        show(&result, room, name, value);
    request_give_result(state, &result.base);
    return CALL_DONE;
}

enum status options_get_handle(const struct request *request, struct error *err) {
    static const struct session_job job = {.step = get_options};
    return borrow_session(request, BORROW_TO_LOOK, (struct bytes){0}, &job, (void *)request,
                          WORK_QUERY, err);
}

/* ---- Closing. ---- */

/* A login that has left nothing to remember still has a session to close, as its client sees it. */
static enum status close_session(const struct request *request, struct error *err) {
    int64_t user = call_user(request->call)->id;
    struct origin origin;
    if (origin_of(request, (struct bytes){0}, &origin, err))
        return error_status(err);
    if (origin.kind == ORIGIN_COOKIE)
        origin_withdraw_cookie(request->call);
    if (!dialog_close(request->service->sql, user, &origin) && origin.kind != ORIGIN_LOGIN)
        return error_set(err, STATUS_NOT_FOUND, "the call has no session to close");
    prepared_close_all(request->service->sql, user, &origin);
    Pb__StatusResult result = PB__STATUS_RESULT__INIT;
    PROTOBUF_SET(&result, status, SESSION_CLOSED);
    request_give_result(request, &result.base);
    return STATUS_OK;
}

enum status session_close_handle(const struct request *request, struct error *err) {
    return handle_on_worker(request, close_session, err);
}
