#include "protocols/pgwire/message.h"

/* No default case, so that the compiler notices a new status. */
const char *sqlstate_of(enum status status) {
    switch (status) {
        // clang-format off
    case STATUS_OK:                  return "00000"; /* successful_completion */
    case STATUS_MALFORMED:           return "08P01"; /* protocol_violation */
    case STATUS_BAD_VALUE:           return "22P02"; /* invalid_text_representation */
    case STATUS_INEXACT:             return "22003"; /* numeric_value_out_of_range */
    case STATUS_BAD_TYPE:            return "42804"; /* datatype_mismatch */
    case STATUS_NOT_NULL:            return "23502"; /* not_null_violation */
    case STATUS_SYNTAX:              return "42601"; /* syntax_error */
    case STATUS_INVALID:             return "22023"; /* invalid_parameter_value */
    case STATUS_UNSUPPORTED:         return "0A000"; /* feature_not_supported */
    case STATUS_TOO_LARGE:           return "54000"; /* program_limit_exceeded */
    case STATUS_NO_CATALOG:          return "3D000"; /* invalid_catalog_name */
    case STATUS_NO_TABLE:            return "42P01"; /* undefined_table */
    case STATUS_NO_COLUMN:           return "42703"; /* undefined_column */
    case STATUS_NO_FUNCTION:         return "42883"; /* undefined_function */
    case STATUS_NOT_FOUND:           return "42704"; /* undefined_object */
    case STATUS_EXISTS:              return "42710"; /* duplicate_object */
    case STATUS_DIVISION_BY_ZERO:    return "22012"; /* division_by_zero */
    case STATUS_KEY_REUSED:          return "23505"; /* unique_violation */
    case STATUS_ABORTED:             return "25P02"; /* in_failed_sql_transaction */
    case STATUS_UNAUTHENTICATED:     return "28P01"; /* invalid_password */
    case STATUS_FORBIDDEN:           return "42501"; /* insufficient_privilege */
    case STATUS_CANCELLED:           return "57014"; /* query_canceled */
    case STATUS_CONFLICT:            return "40001"; /* serialization_failure */
    case STATUS_BUSY:                return "53000"; /* insufficient_resources */
    case STATUS_UNAVAILABLE:         return "57P03"; /* cannot_connect_now */
    case STATUS_NO_MEMORY:           return "53200"; /* out_of_memory */
    case STATUS_DISK_FULL:           return "53100"; /* disk_full */
    case STATUS_IO:                  return "58030"; /* io_error */
    case STATUS_CORRUPT:             return "XX001"; /* data_corrupted */
    case STATUS_BAD_DATETIME:        return "22007"; /* invalid_datetime_format */
    case STATUS_DATETIME_OVERFLOW:   return "22008"; /* datetime_field_overflow */
    case STATUS_BAD_ENCODING:        return "22021"; /* character_not_in_repertoire */
    case STATUS_NO_CAST:             return "42846"; /* cannot_coerce */
    case STATUS_NO_SCHEMA:           return "3F000"; /* invalid_schema_name */
    case STATUS_NO_CURSOR:           return "34000"; /* invalid_cursor_name */
    case STATUS_NO_SAVEPOINT:        return "3B001"; /* invalid_savepoint_specification */
    case STATUS_NO_STATEMENT:        return "26000"; /* invalid_sql_statement_name */
    case STATUS_CATALOG_EXISTS:      return "42P04"; /* duplicate_database */
    case STATUS_SCHEMA_EXISTS:       return "42P06"; /* duplicate_schema */
    case STATUS_TABLE_EXISTS:        return "42P07"; /* duplicate_table */
    case STATUS_COLUMN_EXISTS:       return "42701"; /* duplicate_column */
    case STATUS_CURSOR_EXISTS:       return "42P03"; /* duplicate_cursor */
    case STATUS_STATEMENT_EXISTS:    return "42P05"; /* duplicate_prepared_statement */
    case STATUS_READ_ONLY:           return "25006"; /* read_only_sql_transaction */
    case STATUS_IN_TRANSACTION:      return "25001"; /* active_sql_transaction */
    case STATUS_NO_TRANSACTION:      return "25P01"; /* no_active_sql_transaction */
    case STATUS_DEPENDED_ON:         return "2BP01"; /* dependent_objects_still_exist */
    case STATUS_WRONG_KIND:          return "42809"; /* wrong_object_type */
    case STATUS_WRONG_STATE:         return "55000"; /* object_not_in_prerequisite_state */
    case STATUS_FIXED_SETTING:       return "55P02"; /* cant_change_runtime_param */
    case STATUS_NO_PARAMETER:        return "42P02"; /* undefined_parameter */
    case STATUS_AMBIGUOUS_COLUMN:    return "42702"; /* ambiguous_column */
    case STATUS_AMBIGUOUS_FUNCTION:  return "42725"; /* ambiguous_function */
    case STATUS_AMBIGUOUS_TABLE:     return "42712"; /* duplicate_alias */
    case STATUS_GROUPING:            return "42803"; /* grouping_error */
    case STATUS_WINDOWING:           return "42P20"; /* windowing_error */
    case STATUS_BAD_REFERENCE:       return "42P10"; /* invalid_column_reference */
    case STATUS_BAD_STATEMENT:       return "42000"; /* syntax_error_or_access_rule_violation */
    case STATUS_CARDINALITY:         return "21000"; /* cardinality_violation */
    case STATUS_BAD_REGEX:           return "2201B"; /* invalid_regular_expression */
    case STATUS_BAD_LIMIT:           return "2201W"; /* invalid_row_count_in_limit_clause */
    case STATUS_NOT_UNIQUE:          return "23505"; /* unique_violation */
    case STATUS_CHECK_FAILED:        return "23514"; /* check_violation */
    case STATUS_LOCKED:              return "55P03"; /* lock_not_available */
    case STATUS_IN_USE:              return "55006"; /* object_in_use */
    case STATUS_IDLE_IN_TRANSACTION: return "25P03"; /* idle_in_transaction_session_timeout */
    case STATUS_IDLE_SESSION:        return "57P05"; /* idle_session_timeout */
    case STATUS_TIMED_OUT:           return "57014"; /* query_canceled */
    case STATUS_TOO_MANY_CONNECTIONS: return "53300"; /* too_many_connections */
    case STATUS_OVER_RATE:           return "53000"; /* insufficient_resources */
    case STATUS_INTERNAL:            break;
        // clang-format on
    }
    return "XX000"; /* internal_error */
}
