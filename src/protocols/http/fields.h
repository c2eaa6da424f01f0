/* The parts of a request's head that we parse ourselves. Any thread. */
#pragma once

#include "sql/ingest.h"

#define MEDIA_JSON "application/json"
#define MEDIA_NDJSON "application/x-ndjson"
#define MEDIA_SQL "application/sql"
#define MEDIA_CSV "text/csv"
#define MEDIA_TSV "text/tab-separated-values"
#define MEDIA_PARQUET "application/vnd.apache.parquet"
#define MEDIA_REGISTRY "application/vnd.schemaregistry.v1+json"
#define MEDIA_ARROW "application/vnd.apache.arrow.stream"

#define ADMIN_PATH_PREFIX "/v1/admin/"
#define REGISTRY_PATH "/schema-registry"
#define INGEST_PATH_PREFIX "/v1/ingest/"
#define TOKEN_INGEST_PATH_PREFIX "/ingest/"
#define STREAM_PATH_PREFIX "/v1/stream/"
#define TOKEN_STREAM_PATH_PREFIX "/stream/"
#define SNAPSHOT_STREAM_PATH TOKEN_STREAM_PATH_PREFIX "v2"

/* Both borrow the text and are still percent-encoded. */
struct target {
    struct bytes path, query;
};

/* Takes the origin form, /path?query, and the absolute form that a proxy may send. */
struct target target_split(const char *text);

/* Takes the prefix off the path, if it is there. */
bool target_strip(struct bytes *path, const char *prefix);

/* Takes what comes before the separator off `rest`, and the separator too. False if there was none,
 * and then *front is all. */
bool target_cut(struct bytes *rest, char separator, struct bytes *front);

/* Undoes the percent-encoding of one segment of a path. The text is allocated from `arena`. */
MUST_CHECK enum status target_decode(struct bytes segment, struct arena *arena, const char **out,
                                     struct error *err);

/* Reads {catalog}/[{schema}.]{table} after INGEST_PATH_PREFIX or STREAM_PATH_PREFIX, in which %2E
 * is a dot within a name. Sets the three names, allocated from `arena`, or to NULL under a TOKEN_
 * prefix, where the token names the table. STATUS_NOT_FOUND for a path of another shape. */
MUST_CHECK enum status target_table(struct bytes path, struct arena *arena,
                                    struct ingest_target *out, struct error *err);

/* Sets values[i], allocated from `arena`, for each of `names` that the query has. Any other
 * parameter is refused, since a misspelt one would silently change what the request means. */
MUST_CHECK enum status target_parameters(struct bytes query, const char *const *names,
                                         const char **values, size_t count, struct arena *arena,
                                         struct error *err);

/* Takes the first off a query that is not empty. The value is allocated from `arena`. */
MUST_CHECK enum status target_next_parameter(struct bytes *query, struct arena *arena,
                                             struct bytes *name, const char **value,
                                             struct error *err);

/* Whether a Content-Type (may be NULL) names this type, with any parameters. */
bool media_is(const char *header, const char *type);
/* The value of a Content-Type's parameter, without its quotes; empty if it has none. */
struct bytes media_parameter(const char *header, const char *name);
/* The index of the offer that an Accept header (may be NULL) likes best, or -1. Among equals, one
 * that is named beats one that a wildcard allows, and then the earlier offer wins. */
int media_choose(const char *accept, const char *const *offers, size_t count);
