/* For a front end whose clients have no connection that a session could belong to. Most of them
 * change nothing of a session but its settings, which can be carried from one short session to the
 * next. A session itself then has to be kept only while it holds more. */
#pragma once

#include "sql/session.h"
#include "sql/sharing/reach.h"

/* ---- Settings: the current database, and the variables as last committed. ---- */

/* Immutable and refcounted. NULL stands for those of a new session. Any thread. */
struct session_settings;

/* Both accept NULL. */
struct session_settings *session_settings_retain(struct session_settings *settings);
void session_settings_release(struct session_settings *settings);
size_t session_settings_size(const struct session_settings *settings);

/* Gives a new session the settings of an earlier one that began in the same database. */
void session_adopt(struct session *session, const struct session_settings *settings);
/* Replaces *settings, which the session has adopted or saved, unless it is still true. */
MUST_CHECK enum status session_save(struct session *session, struct session_settings **settings,
                                    struct error *err);

/* ---- What else a session holds. None of these blocks. ---- */

/* Whether it has anything but settings: a transaction, a temporary object, a cursor, an alias. */
bool session_has_state(const struct session *session);
bool session_has_temporaries(const struct session *session);
/* Whether its transaction has something to commit. */
bool session_has_writes(const struct session *session);
/* Whether DuckDB has a part in its transaction, which a query spoils by failing as it runs. */
bool session_is_fragile(const struct session *session);

/* ---- Options, which no rollback undoes and RESET goes back to. NULL gives the standard. ---- */

MUST_CHECK enum status session_choose_database(struct session *session, const char *name,
                                               struct error *err);
MUST_CHECK enum status session_choose_schema(struct session *session, const char *name,
                                             struct error *err);
MUST_CHECK enum status session_choose_variable(struct session *session, const char *name,
                                               const char *value, struct error *err);

/* Both are borrowed until the session's next call. */
MUST_CHECK enum status session_whereabouts(struct session *session, const char **database,
                                           const char **schema, struct error *err);
/* Steps through the variables that have been set. Start with *name NULL; false after the last. */
bool session_next_variable(struct session *session, const char **name, const char **value);

/* ---- Statements and results. ---- */

/* Whether all that it does is to change its session, as SET and CREATE TEMP TABLE do. */
bool statement_is_about_session(const struct statement *statement);
/* Whether it is a query that is run for its rows alone. */
bool statement_only_reads(const struct statement *statement);

/* For rows that outlive their result: moves what they were read from into *out, which is empty. */
void result_take_footprint(struct result *result, struct footprint *out);
