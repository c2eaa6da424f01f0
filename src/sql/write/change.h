/* UPDATE, DELETE, TRUNCATE and MERGE, parsed as far as a stream needs. All are taken as a MERGE:
 * rows of the target, perhaps joined to a source, and actions on them. Expressions stay text. */
#pragma once

#include "sql/syntax/command.h"

enum {
    CHANGE_MAX_ACTIONS = 32
};

struct assignment {
    const char *column; /* NULL in an INSERT that goes by position */
    struct bytes value;
    struct assignment *next;
};

enum action_kind {
    ACTION_NOTHING,
    ACTION_UPDATE,
    ACTION_DELETE,
    ACTION_INSERT
};

enum action_match {
    WHEN_MATCHED,
    WHEN_ONLY_IN_SOURCE,
    WHEN_ONLY_IN_TARGET
};

enum whole_row {
    ROW_LISTED,
    ROW_BY_POSITION, /* the assignments are still to be made from the source's columns */
    ROW_BY_NAME
};

struct action {
    enum action_kind kind;
    enum action_match match;
    struct bytes condition;
    enum whole_row whole_row;
    struct assignment *assignments;
};

struct change_target {
    struct qualified_name name;
    struct change_target *next; /* only TRUNCATE has several */
};

/* Absent clauses are empty. */
struct row_change {
    struct bytes with;
    struct change_target target;
    const char *alias;
    struct bytes source;
    struct bytes source_name; /* MERGE: as SQL; empty if the source is a join */
    struct bytes join;        /* MERGE: from ON or USING on */
    struct bytes where, returning;
    struct action actions[CHANGE_MAX_ACTIONS];
    size_t action_count;
};

/* For a COMMAND_CHANGE that is not DDL. Borrows from its text and from the arena. */
MUST_CHECK enum status change_parse(const struct command *command, struct arena *arena,
                                    struct row_change *out, struct error *err);

static inline bool change_is_merge(const struct row_change *change) {
    return change->join.size > 0;
}
