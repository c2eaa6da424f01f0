#include "protocols/pgwire/message.h"

#include <inttypes.h>

#include "sql/host.h"
#include "sql/pg/types.h"

void message_empty(struct buffer *out, enum server_message type) {
    message_end(out, message_begin(out, type));
}

static void add_report(struct buffer *out, enum server_message type, const char *severity,
                       const char *sqlstate, const char *text, size_t position) {
    /* 'V' is the severity again, guaranteed not to be translated. */
    const char codes[] = {'S', 'V', 'C', 'M'}, *fields[] = {severity, severity, sqlstate, text};
    size_t start = message_begin(out, type);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        buffer_add_byte(out, (uint8_t)codes[i]);
        message_add_string(out, fields[i]);
    }
    if (position > 0)
        buffer_printf(out, "P%zu%c", position, 0);
    buffer_add_byte(out, 0);
    message_end(out, start);
}

void message_error(struct buffer *out, const char *sqlstate, const char *text, size_t position) {
    add_report(out, SERVER_ERROR, "ERROR", sqlstate, text, position);
}

void message_fatal(struct buffer *out, const char *sqlstate, const char *text) {
    add_report(out, SERVER_ERROR, "FATAL", sqlstate, text, 0);
}

void message_notice(struct buffer *out, enum status cause, const char *text) {
    bool as_asked = cause == STATUS_OK || status_family(cause) == STATUS_EXISTS;
    add_report(out, SERVER_NOTICE, as_asked ? "NOTICE" : "WARNING", sqlstate_of(cause), text, 0);
}

void message_row_description(struct buffer *out, const struct schema *columns,
                             const struct column_origin *origins, const bool *binary) {
    size_t start = message_begin(out, SERVER_ROW_DESCRIPTION);
    buffer_add_be(out, columns->count, 2);
    for (size_t i = 0; i < columns->count; i++) {
        const struct field *column = &columns->fields[i];
        struct pg_type type = pg_type_of(&column->type);
        message_add_string(out, column->name);
        buffer_add_be(out, origins ? origins[i].table : 0, 4);
        buffer_add_be(out, origins ? origins[i].column : 0, 2);
        buffer_add_be(out, pg_type_oid(type), 4);
        buffer_add_be(out, (uint16_t)pg_type_size(type), 2);
        buffer_add_be(out, (uint32_t)pg_type_modifier(&column->type), 4);
        buffer_add_be(out, binary && binary[i], 2);
    }
    message_end(out, start);
}

void message_copy_response(struct buffer *out, enum server_message type, size_t columns,
                           bool binary) {
    size_t start = message_begin(out, type);
    buffer_add_byte(out, binary);
    buffer_add_be(out, columns, 2);
    for (size_t i = 0; i < columns; i++)
        buffer_add_be(out, binary, 2);
    message_end(out, start);
}

void message_command_complete(struct buffer *out, const char *command, uint64_t rows) {
    static const char *const COUNTED[] = {"SELECT", "INSERT", "COPY",  "UPDATE",
                                          "DELETE", "MERGE",  "FETCH", "MOVE"};
    size_t start = message_begin(out, SERVER_COMMAND_COMPLETE);
    buffer_add_string(out, command);
    if (strcmp(command, "INSERT") == 0)
        buffer_add_string(out, " 0"); /* once the new row's OID */
    for (size_t i = 0; i < COUNT_OF(COUNTED); i++)
        if (strcmp(command, COUNTED[i]) == 0)
            buffer_printf(out, " %" PRIu64, rows);
    buffer_add_byte(out, 0);
    message_end(out, start);
}
