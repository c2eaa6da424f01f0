/* The inside of an ingest, for sql/ingest.c and this folder. */
#pragma once

#include "sql/ingest.h"
#include "sql/write/defaults.h"

struct ingest {
    struct sql_service *service;
    struct user user;
    bool has_table_token;
    struct lake *lake;
    enum access needs; /* ADMIN if the request asks for DDL */
    struct arena arena;
    const char *schema_name, *name;
    struct bytes key;
    const char *given[INPUT_OPTION_COUNT], *of_table[INPUT_OPTION_COUNT];
    struct input_options options;
    bool is_cold; /* see ingest_warm_up */

    /* Both NULL until the table has been made. */
    struct lake_table *table;
    struct append *append;
    struct lake_table *dead_letters; /* NULL until it is needed */
    struct evaluator evaluator;
    uint64_t rows;
};

/* Once the table is known. Does not block. */
MUST_CHECK enum status ingest_start(struct ingest *ingest, struct error *err);
