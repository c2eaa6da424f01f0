/* Visits the schemas and tables that a user sees, in order, over as many steps as that takes. */
#pragma once

#include "protocols/flight/grpc/call.h"
#include "sql/survey.h"

/* Sets *pauses once it has sent enough for one step. */
typedef enum status walk_visitor(void *context, struct survey *survey,
                                 const struct survey_entry *entry, bool *pauses, struct error *err);

/* Set the first four, and zero the rest. */
struct walk {
    walk_visitor *visit;
    void *context;
    const char *database; /* NULL for all */
    const char *schemas;  /* a pattern */

    struct arena arena;
    struct name_list databases;
    struct survey survey;
    size_t next_database, next_entry;
};

/* CALL_AGAIN, CALL_DONE or CALL_FAILED. */
enum call_next walk_step(struct walk *walk, struct session *session, struct error *err);
void walk_free(struct walk *walk);
