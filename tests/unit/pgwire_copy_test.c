/* COPY's readers and writers. Every input is also split at each byte, and fed a byte at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/copy_trial.h"

#define BINARY_HEADER "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"
#define LITERAL(text) bytes_of(text, sizeof(text) - 1)

static struct copy_trial trial;

static int make_columns(void **state) {
    (void)state;
    struct field fields[] = {{"n", {TYPE_UINT8}}, {"s", {TYPE_VARCHAR}}};
    struct error err;
    return schema_create(fields, COUNT_OF(fields), &trial.columns, &err);
}

static int free_columns(void **state) {
    (void)state;
    schema_release(trial.columns);
    return 0;
}

static void begin(enum copy_format format) {
    trial =
        (struct copy_trial){trial.columns, copy_trial_options(format),
                            copy_trial_options(COPY_TEXT), .max_row_size = 60, .batch_size = 16};
}

/* `expected` is the rows in the `to` format, or else the error's message. */
static void check_bytes(struct bytes input, enum status status, struct bytes expected) {
    struct buffer out = {0};
    for (size_t first = 0; first <= input.size + 1; first++) {
        struct error err = {0};
        bool bytewise = first > input.size;
        enum status found = copy_trial_run(&trial, input, bytewise ? 0 : first,
                                           bytewise ? 1 : SIZE_MAX, &out, &err);
        struct bytes outcome = found ? bytes_of_string(err.message) : buffer_bytes(&out);
        if (found)
            outcome.size = MIN(outcome.size, expected.size);
        if (found != status || !bytes_equal(outcome, expected))
            fail_msg("split at %zu, \"%.*s\" gave \"%s\" (%s)", first, BYTES_ARG(input),
                     found ? err.message : buffer_string(&out), status_name(found));
    }
    buffer_free(&out);
}

static void reads(const char *input, const char *rows) {
    check_bytes(bytes_of_string(input), STATUS_OK, bytes_of_string(rows));
}

static void refuses(const char *input, enum status status, const char *message_start) {
    check_bytes(bytes_of_string(input), status, bytes_of_string(message_start));
}

static void text_follows_the_escapes(void **state) {
    (void)state;
    begin(COPY_TEXT);
    reads("", "");
    reads("1\ta\n2\t\n\\N\t\\N\n3\tno newline", "1\ta\n2\t\n\\N\t\\N\n3\tno newline\n");
    reads("1\t\\b\\f\\n\\r\\t\\v\\\\N\n", "1\t\\b\\f\\n\\r\\t\\v\\\\N\n");
    reads("\\061\t\\1011\\x41\\x4g\\xg\\q\\303\\251\n", "1\tA1A\4gxgq\303\251\n");
    reads("1\tan escaped tab\\\tand a longer line\\\nbreak\n",
          "1\tan escaped tab\\tand a longer line\\nbreak\n");
    reads("1\ttrailing\\", "1\ttrailing\n");
    trial.from.delimiter = trial.to.delimiter = '|';
    trial.from.null = "nil";
    reads("nil|a\\|b\n1|\\nil\n", "\\N|a\\|b\n1|\\nil\n");
}

static void lines_end_alike(void **state) {
    (void)state;
    begin(COPY_TEXT);
    reads("1\ta\r\n2\tb\r\n", "1\ta\n2\tb\n");
    reads("1\ta\r2\tb\r", "1\ta\n2\tb\n");
    refuses("1\ta\n2\tb\r\n", STATUS_MALFORMED, "COPY line 2: the line ends differently");
    refuses("1\ta\r\n2\tb\n", STATUS_MALFORMED, "COPY line 2: the line ends differently");
    refuses("1\ta\r\n2\tb\rc\r\n", STATUS_MALFORMED, "COPY line 2: the line ends differently");
}

static void the_end_marker_stands_alone(void **state) {
    (void)state;
    begin(COPY_TEXT);
    reads("1\ta\n\\.\n\n", "1\ta\n");
    refuses("1\ta\n\\.\n2\tb\n", STATUS_MALFORMED, "COPY data continues after its end marker");
    reads("1\ta\r\n\\.\r\n", "1\ta\n");
    reads("1\ta\n\\.", "1\ta\n");
    refuses("1\ta\\.\n2\tb\n", STATUS_MALFORMED, "COPY line 1: the end marker");
    begin(COPY_CSV);
    reads("1,\\.\n2,\"\n\\.\n\"\n\\.\n", "1\t\\\\.\n2\t\\n\\\\.\\n\n");
    refuses("1,a\n\\.\n2,b\n", STATUS_MALFORMED, "COPY data continues after its end marker");
}

static void errors_name_line_and_column(void **state) {
    (void)state;
    begin(COPY_TEXT);
    refuses("1\ta\n2\n", STATUS_MALFORMED, "COPY line 2: missing data for column \"s\"");
    refuses("1\ta\t\n", STATUS_MALFORMED, "COPY line 1: extra data");
    refuses("1\ta\nx\tb\n", STATUS_BAD_VALUE, "COPY line 2, column \"n\": ");
    refuses("256\ta\n", STATUS_INEXACT, "COPY line 1, column \"n\": ");
    refuses("1\t\\377\n", STATUS_BAD_ENCODING, "COPY line 1, column \"s\": ");
    refuses("1\t34567890123456789012345678901234567890123456789012345678901\n", STATUS_TOO_LARGE,
            "COPY line 1: the row is over the limit of 60 bytes");
    begin(COPY_CSV);
    refuses("1,\"two\nlines\"\nx,b\n", STATUS_BAD_VALUE, "COPY line 3, column \"n\": ");
    refuses("1,a\n2,\"open\n", STATUS_MALFORMED, "COPY line 2: a quoted field never ends");
}

static void csv_follows_the_quotes(void **state) {
    (void)state;
    begin(COPY_CSV);
    reads("1,\n,\"\"\n\"2\",\"a,\"\"b\"\"\r\n\"\n3, x\"y,\"z \\n\n",
          "1\t\\N\n\\N\t\n2\ta,\"b\"\\r\\n\n3\t xy,z \\\\n\n");
    trial.from.quote = '\'';
    trial.from.escape = '\\';
    reads("1,'a\\'\\\\\\b'\n2,\\'c'\n", "1\ta'\\\\\\\\b\n2\t\\\\c\n");
}

static void csv_can_force_nulls_either_way(void **state) {
    (void)state;
    const bool second[] = {false, true};
    begin(COPY_CSV);
    trial.from.force_not_null = second;
    reads(",\n,\"\"\n", "\\N\t\n\\N\t\n");
    trial.from.force_null = second;
    reads(",\n,\"\"\n", "\\N\t\n\\N\t\\N\n");
}

static void a_header_is_skipped_or_matched(void **state) {
    (void)state;
    begin(COPY_CSV);
    trial.from.header = COPY_HEADER;
    reads("\"any\nthing\"\n1,a\n", "1\ta\n");
    trial.from.header = COPY_HEADER_MATCH;
    reads("n,\"S\"\n1,a\n", "1\ta\n");
    refuses("s,n\n", STATUS_MALFORMED, "COPY line 1: field 1 of the header is \"s\", not \"n\"");
    refuses("n,s,t\n", STATUS_MALFORMED, "COPY line 1: the header has 3 fields, not 2");
    refuses("", STATUS_MALFORMED, "COPY line 1: the header is missing");
}

static void csv_is_quoted_only_where_it_must_be(void **state) {
    (void)state;
    begin(COPY_TEXT);
    trial.to = copy_trial_options(COPY_CSV);
    trial.to.header = COPY_HEADER;
    reads("1\ta b\n\\N\t\n2\ta,\"b\"\n3\t\\r\n",
          "n,s\n1,a b\n,\"\"\n2,\"a,\"\"b\"\"\"\n3,\"\r\"\n");
    trial.to = (struct copy_options){COPY_CSV,      .delimiter = ';',
                                     .quote = '\'', .escape = '\\',
                                     .null = "nil", .force_quote = (const bool[]){true, false}};
    reads("1\tnil\n\\N\t\n2\t'\\\\\n3\t\\\\\n", "'1';'nil'\nnil;\n'2';'\\'\\\\'\n'3';\\\n");
}

static void binary_is_read_and_written(void **state) {
    (void)state;
    struct bytes data = LITERAL(BINARY_HEADER "\0\2\0\0\0\2\0\7\0\0\0\2hi"
                                              "\0\2\377\377\377\377\0\0\0\0\377\377");
    begin(COPY_BINARY);
    check_bytes(data, STATUS_OK, LITERAL("7\thi\n\\N\t\n"));
    check_bytes(LITERAL("PGCOPY\n\377\r\n\0\0\0\1\1\0\0\0\3ext\377\377"), STATUS_OK, LITERAL(""));
    trial.to = trial.from;
    check_bytes(data, STATUS_OK, data);

    /* Only a cut between rows is no error. */
    struct buffer out = {0};
    for (size_t size = 0; size < data.size; size++) {
        struct error err;
        assert_int_equal(copy_trial_run(&trial, bytes_of(data.data, size), 0, 3, &out, &err),
                         size == 19 || size == 33 || size == 43 ? STATUS_OK : STATUS_MALFORMED);
    }
    buffer_free(&out);
}

static void bad_binary_is_refused(void **state) {
    (void)state;
    begin(COPY_BINARY);
    check_bytes(LITERAL("1\tthis is plain text\n"), STATUS_MALFORMED, LITERAL("the data lacks"));
    check_bytes(LITERAL("PGCOPY\n\377\r\n\0\0\1\0\0\0\0\0\0"), STATUS_MALFORMED,
                LITERAL("the binary COPY header has unknown flags"));
    check_bytes(LITERAL(BINARY_HEADER "\0\3"), STATUS_MALFORMED,
                LITERAL("COPY row 1: the row has 3 fields, not 2"));
    check_bytes(LITERAL(BINARY_HEADER "\0\2\0\0\0\4\0\0\0\1"), STATUS_MALFORMED,
                LITERAL("COPY row 1, column \"n\": a binary smallint has 2 bytes, not 4"));
    check_bytes(LITERAL(BINARY_HEADER "\0\2\0\0\0\2\1\0"), STATUS_INEXACT,
                LITERAL("COPY row 1, column \"n\": "));
    check_bytes(LITERAL(BINARY_HEADER "\0\2\377\377\377\376"), STATUS_MALFORMED,
                LITERAL("COPY row 1, column \"n\": invalid field length -2"));
    check_bytes(LITERAL(BINARY_HEADER "\0\2\177\377\377\377"), STATUS_TOO_LARGE,
                LITERAL("COPY row 1: the row is over the limit"));
    check_bytes(LITERAL(BINARY_HEADER "\377\377\0"), STATUS_MALFORMED,
                LITERAL("COPY data continues"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_follows_the_escapes),
        cmocka_unit_test(lines_end_alike),
        cmocka_unit_test(the_end_marker_stands_alone),
        cmocka_unit_test(errors_name_line_and_column),
        cmocka_unit_test(csv_follows_the_quotes),
        cmocka_unit_test(csv_can_force_nulls_either_way),
        cmocka_unit_test(a_header_is_skipped_or_matched),
        cmocka_unit_test(csv_is_quoted_only_where_it_must_be),
        cmocka_unit_test(binary_is_read_and_written),
        cmocka_unit_test(bad_binary_is_refused),
    };
    return cmocka_run_group_tests(tests, make_columns, free_columns);
}
