/* A real streaming catalog in a temporary folder, and a second DuckDB that uses it from outside.
 * Calls fail the test if they go wrong, unless they return a status. Include it after cmocka.h. */
#pragma once

#include "lake/append.h"
#include "support/queries.h"

#define FIXTURE_LAKE_ID "00000000-0000-4000-8000-000000000001"

struct lake_fixture {
    char *folder;
    struct buffer catalogs;
    /* Change these between lake_fixture_close and lake_fixture_open. */
    struct lake_config config;
    struct log_config log_config;
    struct lake_service *service;
    struct lake *lake;
    struct engine *engine;
    struct engine_connection *outside; /* with the lake as `lake`, its metadata as `metadata` */
};

/* Open, with nothing published unless asked for. `adjust`, which may be NULL, changes that. */
struct lake_fixture *lake_fixture_create(void (*adjust)(struct lake_fixture *f));
void lake_fixture_destroy(struct lake_fixture *f);
/* Publishes nothing more. */
void lake_fixture_close(struct lake_fixture *f);
void lake_fixture_open(struct lake_fixture *f);

/* A stream in schema main with the columns that the query has. */
void lake_fixture_table(struct lake_fixture *f, const char *name, const char *query);
struct batch *lake_fixture_rows(struct lake_fixture *f, const char *query);

/* One write of `copies` batches. With a key, `digest` fills its digest. Any thread. */
struct fixture_write {
    const char *table;
    struct batch *batch;
    size_t copies;
    const char *key;
    uint8_t digest;
    int64_t user;
};

MUST_CHECK enum status lake_fixture_write(struct lake *lake, struct fixture_write write,
                                          uint64_t *rows, struct error *err);
/* The rows of a query, in one write. */
void lake_fixture_append(struct lake_fixture *f, const char *table, const char *query);
/* Any thread. */
MUST_CHECK enum status lake_fixture_flush(struct lake *lake, struct error *err);

/* Without its `table`. */
struct lake_stream lake_fixture_stream(struct lake_fixture *f, const char *table);
void lake_fixture_await_published(struct lake_fixture *f, const char *table, uint64_t rows);
/* How many finished files of the table are in storage, whether or not the lake has them. */
size_t lake_fixture_count_files(struct lake_fixture *f, const char *table);
