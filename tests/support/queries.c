#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "base/fs.h"
#include "columnar/text.h"
#include "support/queries.h"

char *queries_make_folder(void) {
    char *folder = strdup("/tmp/weir-queries-XXXXXX");
    assert_non_null(folder);
    assert_non_null(mkdtemp(folder));
    return folder;
}

void queries_remove_folder(char *folder) {
    assert_succeeds(fs_remove(fs_system(), folder, &err));
    free(folder);
}

struct engine_config queries_config(const char *folder) {
    return (struct engine_config){.extension_folder = WEIR_BUILD_EXTENSION_DIR,
                                  .temp_folder = folder,
                                  .memory_limit = 128 * MIB,
                                  .threads = 2};
}

static void add_row(struct buffer *text, const struct batch *batch, size_t row) {
    for (size_t i = 0; i < batch->schema->count; i++) {
        buffer_add_string(text, i > 0 ? "," : text->size > 0 ? ";" : "");
        if (array_is_null(&batch->columns[i], row))
            buffer_add_string(text, "NULL");
        else
            text_format(text, &batch->columns[i], row);
    }
}

enum status queries_drain(struct engine_result *result, struct buffer *text, struct error *err) {
    struct batch *batch = NULL;
    enum status status;
    while (!(status = engine_result_next(result, &batch, err)) && batch) {
        for (size_t row = 0; row < batch->rows; row++)
            add_row(text, batch, row);
        batch_release(batch);
    }
    return status;
}

enum status queries_text(struct engine_connection *connection, const char *sql,
                         const struct batch *parameters, struct buffer *text, struct error *err) {
    struct engine_statement *statement = NULL;
    struct engine_result *result = NULL;
    enum status status = engine_prepare(connection, sql, &statement, err);
    if (!status)
        status = engine_execute(statement, parameters, &result, err);
    if (!status)
        status = queries_drain(result, text, err);
    engine_result_destroy(result);
    engine_statement_destroy(statement);
    return status;
}

void assert_answer(struct engine_connection *connection, const char *sql, const char *expected) {
    struct buffer text = {0};
    struct error err;
    if (queries_text(connection, sql, NULL, &text, &err))
        fail_msg("%s: %s", sql, err.message);
    if (strcmp(buffer_string(&text), expected) != 0)
        fail_msg("%s: got %s instead of %s", sql, buffer_string(&text), expected);
    buffer_free(&text);
}

void assert_refused(struct engine_connection *connection, const char *sql, enum status expected,
                    const char *phrase) {
    struct buffer text = {0};
    struct error err;
    enum status status = queries_text(connection, sql, NULL, &text, &err);
    buffer_free(&text);
    if (!status)
        fail_msg("%s succeeded", sql);
    if (status != expected || !strstr(err.message, phrase) || strchr(err.message, '\n') ||
        strstr(err.message, "LINE 1") || strstr(err.message, ENGINE_HIDDEN_PREFIX))
        fail_msg("%s: %s: %s", sql, status_name(status), err.message);
}
