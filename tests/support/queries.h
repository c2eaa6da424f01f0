/* For tests that run SQL in an engine. Each call fails the test if it goes wrong. Include it after
 * cmocka.h. */
#pragma once

#include "engine/engine.h"

/* Runs a call whose last argument is &err. */
#define assert_succeeds(call)            \
    do {                                 \
        struct error err;                \
        if (call)                        \
            fail_msg("%s", err.message); \
    } while (0)

/* A fresh folder, which the caller passes to queries_remove_folder. */
char *queries_make_folder(void);
void queries_remove_folder(char *folder);

/* An engine that spills under `folder`. */
struct engine_config queries_config(const char *folder);

/* Reads a result to its end, appending its rows as "1,a;2,NULL". */
MUST_CHECK enum status queries_drain(struct engine_result *result, struct buffer *text,
                                     struct error *err);
/* The same for a statement, from its preparation on. Never fails the test; any thread. */
MUST_CHECK enum status queries_text(struct engine_connection *connection, const char *sql,
                                    const struct batch *parameters, struct buffer *text,
                                    struct error *err);

void assert_answer(struct engine_connection *connection, const char *sql, const char *expected);
/* The message must hold `phrase`, on one line, and name nothing hidden. */
void assert_refused(struct engine_connection *connection, const char *sql, enum status expected,
                    const char *phrase);
