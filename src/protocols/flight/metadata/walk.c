#include "protocols/flight/metadata/walk.h"

#include "base/clock.h"
#include "protocols/flight/metadata/pattern.h"

/* Then others get their turn. */
#define STEP_MICROS (20 * MICROS_PER_MILLI)

static enum status list_databases(struct walk *walk, struct session *session, struct error *err) {
    if (!walk->database)
        return survey_databases(session, &walk->arena, &walk->databases, err);
    /* An empty name asks for what is in no catalog. */
    walk->databases = (struct name_list){&walk->database, *walk->database ? 1 : 0};
    return STATUS_OK;
}

/* One that is unknown, or has just been dropped, holds nothing. */
static enum status open_next(struct walk *walk, struct session *session, struct error *err) {
    survey_close(&walk->survey);
    walk->next_entry = 0;
    enum status status =
        survey_open(session, walk->databases.names[walk->next_database++], &walk->survey, err);
    if (status != STATUS_OK)
        survey_close(&walk->survey);
    return status == STATUS_NO_CATALOG ? STATUS_OK : status;
}

enum call_next walk_step(struct walk *walk, struct session *session, struct error *err) {
    int64_t until = clock_steady() + STEP_MICROS;
    enum status status = walk->databases.names ? STATUS_OK : list_databases(walk, session, err);
    for (bool pauses = false; status == STATUS_OK && !pauses; pauses |= clock_steady() > until) {
        if (walk->next_entry < walk->survey.count) {
            const struct survey_entry *entry = &walk->survey.entries[walk->next_entry++];
            if (pattern_matches(walk->schemas, entry->schema))
                status = walk->visit(walk->context, &walk->survey, entry, &pauses, err);
        } else if (walk->next_database < walk->databases.count) {
            status = open_next(walk, session, err);
        } else {
            return CALL_DONE;
        }
    }
    return status == STATUS_OK ? CALL_AGAIN : CALL_FAILED;
}

void walk_free(struct walk *walk) {
    survey_close(&walk->survey);
    arena_free(&walk->arena);
}
