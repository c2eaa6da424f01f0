/* A change of a stream's rows takes two steps. One query finds the rows and works out their new
 * values, which Weir converts and checks as it does an INSERT's. Then DuckLake is told which rows
 * get which values. Left to itself it would round them, and could not answer RETURNING. */
#pragma once

#include "sql/write/change.h"
#include "sql/write/correction.h"
#include "sql/write/returning.h"

/* The query's first columns, which tell one row of the target from all others. */
#define KEY_OFFSET "__weir_offset"
#define KEY_ROW "__weir_row"
/* And its hidden columns as they are stored, for a patch. */
#define KEY_STORED_OFFSET "__weir_stored_offset"
#define KEY_STORED_TIME "__weir_stored_time"
/* For a row that another program wrote without an offset. */
#define KEY_NO_OFFSET (-INT64_MAX)

enum {
    KEY_WIDTH = 4 /* after them MERGE has the number of the row's action, and then come values */
};

struct planned_action {
    /* The key, unless it inserts; then the columns that it assigns; then, for UPDATE or RETURNING,
     * the rest. */
    struct schema *columns;
    size_t key_width, assigned;
    const struct cell *values; /* for those assigned */
    size_t first_value;        /* among the query's columns */
};

struct change_plan {
    struct arena arena;
    struct row_change change;
    struct lake *lake; /* borrowed */
    struct lake_table *table;
    struct planned_action actions[CHANGE_MAX_ACTIONS];
    size_t width; /* of the query */
};

/* After change_parse into plan->change. If this writes a query, give its columns to
 * plan_take_source before plan_make. */
bool plan_needs_source(const struct change_plan *plan, struct part *query);
MUST_CHECK enum status plan_take_source(struct change_plan *plan, const struct schema *source,
                                        struct error *err);
MUST_CHECK enum status plan_make(struct change_plan *plan, const struct route *route,
                                 struct error *err);
void plan_free(struct change_plan *plan);
/* Without a correction the query is good only for describing. */
void plan_write_query(const struct change_plan *plan, const struct correction *correction,
                      struct part *query);
/* Appends the expression behind KEY_ROW, for the lake's table under the alias `t`. */
void plan_write_row_key(const struct change_plan *plan, struct buffer *sql);

static inline struct returning plan_returning(const struct change_plan *plan) {
    return (struct returning){plan->change.returning, plan->change.alias, plan->lake, plan->table};
}

/* change.c: for a COMMAND_CHANGE that is not DDL, and leads to a streaming catalog. */
MUST_CHECK enum status change_describe(struct statement *statement, const struct route *route,
                                       struct error *err);
MUST_CHECK enum status change_execute(struct call *call, struct error *err);
