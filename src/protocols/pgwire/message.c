#include "protocols/pgwire/message.h"

#include <inttypes.h>

#include "sql/pg/types.h"

void message_empty(struct buffer *out, enum server_message type) {
    message_end(out, message_begin(out, type));
}

static void add_report(struct buffer *out, enum server_message type, const char *severity,
                       const char *sqlstate, const char *text) {
    /* 'V' is the severity again, guaranteed not to be translated. */
    const char codes[] = {'S', 'V', 'C', 'M'}, *fields[] = {severity, severity, sqlstate, text};
    size_t start = message_begin(out, type);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        buffer_add_byte(out, (uint8_t)codes[i]);
        message_add_string(out, fields[i]);
    }
    buffer_add_byte(out, 0);
    message_end(out, start);
}

void message_error(struct buffer *out, const char *severity, const char *sqlstate,
                   const char *text) {
    add_report(out, SERVER_ERROR, severity, sqlstate, text);
}

void message_notice(struct buffer *out, const char *text) {
    add_report(out, SERVER_NOTICE, "NOTICE", sqlstate_of(STATUS_OK), text);
}

void message_row_description(struct buffer *out, const struct schema *columns, const bool *binary) {
    size_t start = message_begin(out, SERVER_ROW_DESCRIPTION);
    buffer_add_be(out, columns->count, 2);
    for (size_t i = 0; i < columns->count; i++) {
        const struct field *column = &columns->fields[i];
        struct pg_type type = pg_type_of(&column->type);
        message_add_string(out, column->name);
        buffer_add_zeros(out, 4 + 2); /* the table and column that it came from: unknown */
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

/* No default case, so that the compiler notices a new status. */
const char *sqlstate_of(enum status status) {
    switch (status) {
        // clang-format off
    case STATUS_OK:               return "00000"; /* successful_completion */
    case STATUS_MALFORMED:        return "08P01"; /* protocol_violation */
    case STATUS_BAD_VALUE:        return "22P02"; /* invalid_text_representation */
    case STATUS_INEXACT:          return "22003"; /* numeric_value_out_of_range */
    case STATUS_BAD_TYPE:         return "42804"; /* datatype_mismatch */
    case STATUS_NOT_NULL:         return "23502"; /* not_null_violation */
    case STATUS_SYNTAX:           return "42601"; /* syntax_error */
    case STATUS_INVALID:          return "22023"; /* invalid_parameter_value */
    case STATUS_UNSUPPORTED:      return "0A000"; /* feature_not_supported */
    case STATUS_TOO_LARGE:        return "54000"; /* program_limit_exceeded */
    case STATUS_NO_CATALOG:       return "3D000"; /* invalid_catalog_name */
    case STATUS_NO_TABLE:         return "42P01"; /* undefined_table */
    case STATUS_NO_COLUMN:        return "42703"; /* undefined_column */
    case STATUS_NO_FUNCTION:      return "42883"; /* undefined_function */
    case STATUS_NOT_FOUND:        return "42704"; /* undefined_object */
    case STATUS_EXISTS:           return "42710"; /* duplicate_object */
    case STATUS_DIVISION_BY_ZERO: return "22012"; /* division_by_zero */
    case STATUS_KEY_REUSED:       return "23505"; /* unique_violation */
    case STATUS_ABORTED:          return "25P02"; /* in_failed_sql_transaction */
    case STATUS_UNAUTHENTICATED:  return "28P01"; /* invalid_password */
    case STATUS_FORBIDDEN:        return "42501"; /* insufficient_privilege */
    case STATUS_CANCELLED:        return "57014"; /* query_canceled */
    case STATUS_CONFLICT:         return "40001"; /* serialization_failure */
    case STATUS_BUSY:             return "53000"; /* insufficient_resources */
    case STATUS_UNAVAILABLE:      return "57P03"; /* cannot_connect_now */
    case STATUS_NO_MEMORY:        return "53200"; /* out_of_memory */
    case STATUS_DISK_FULL:        return "53100"; /* disk_full */
    case STATUS_IO:               return "58030"; /* io_error */
    case STATUS_CORRUPT:          return "XX001"; /* data_corrupted */
    case STATUS_INTERNAL:         break;
        // clang-format on
    }
    return "XX000"; /* internal_error */
}
