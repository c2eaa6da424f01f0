/* Any text as a target and as each header that we parse, and any bytes as an upload. */
#include <assert.h>
#include <stdlib.h>

#include "auth/credentials.h"
#include "base/utf8.h"
#include "protocols/http/answer.h"
#include "protocols/http/cors.h"
#include "protocols/http/fields.h"
#include "protocols/http/intake.h"
#include "protocols/http/sse/wish.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error err;

static void try_target(const char *text) {
    static const char *const names[] = {"database", "a"};
    const char *values[COUNT_OF(names)];
    struct arena arena = {0};
    struct ingest_target table;
    struct target target = target_split(text);
    if (target_table(target.path, &arena, &table, &err) == STATUS_OK && table.table)
        assert(*table.catalog && *table.table && utf8_is_valid(bytes_of_string(table.table)));
    if (target_parameters(target.query, names, values, COUNT_OF(names), &arena, &err) == STATUS_OK)
        assert(!values[0] || utf8_is_valid(bytes_of_string(values[0])));
    struct wish wish;
    if (wish_read(text, NULL, &arena, &wish, &err) == STATUS_OK && wish.start == START_CURSOR)
        assert(cursor_is_meant(wish.cursor));
    arena_free(&arena);
}

static void try_cursor(const char *text, struct bytes input) {
    struct cursor_scope scope = {"catalog", 7};
    struct tail_place place = {0}, again = {0};
    struct buffer written = {0};
    if (!cursor_read(text, scope, &place))
        memcpy(&place, text, MIN(input.size, sizeof place));
    cursor_write(&written, scope, place);
    assert(!strpbrk(buffer_string(&written), "+/=\n"));
    assert(cursor_read(buffer_string(&written), scope, &again));
    assert(memcmp(&place, &again, sizeof place) == 0);
    scope.table++;
    assert(!cursor_read(buffer_string(&written), scope, &again));
    buffer_free(&written);
}

static void try_headers(const char *text) {
    struct credentials given = {0};
    struct bytes token;
    assert(!credentials_are_bearer(text, &token) || !credentials_are_basic(text));
    assert(cors_check_setting(text, &err) == STATUS_OK || *text);
    if (credentials_parse(text, &given, &err) == STATUS_OK)
        assert(given.name.size + 1 + given.password.size == given.text.size);
    credentials_free(&given);
    enum answer_format format;
    if (answer_choose(text, &format))
        assert(format <= ANSWER_ARROW);
    (void)media_is(text, MEDIA_ARROW);
}

static void try_upload(struct bytes input) {
    struct intake intake = {.max_message_size = MIB};
    for (enum status status = STATUS_OK; !status && input.size > 0;) {
        status = intake.stage == INTAKE_NEEDS_BLOCK ? intake_allocate(&intake, &err)
                                                    : intake_feed(&intake, &input, &err);
        if (intake.stage == INTAKE_FULL) {
            struct parcel parcel = intake_cut(&intake);
            parcel_free(&parcel);
        }
    }
    parcel_free(&intake.parcel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = bytes_to_string(bytes_of(data, size));
    try_target(text);
    try_headers(text);
    try_cursor(text, bytes_of(data, size));
    try_upload(bytes_of(data, size));
    free(text);
    return 0;
}
