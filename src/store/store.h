/* Object storage: immutable objects under keys like "a/b/c.parquet". Calls block; any thread. */
#pragma once

#include "base/fs.h"

struct store;
struct store_upload;

/* `url` is a folder, made if need be. */
MUST_CHECK enum status store_open(const char *url, struct fs *fs, struct store **out,
                                  struct error *err);
void store_close(struct store *store);

/* Appends what DuckDB calls the object or prefix: absolute and canonical. */
void store_locate(const struct store *store, const char *key, struct buffer *out);

/* The object appears, whole and durable, when store_upload_finish succeeds, and never before. */
MUST_CHECK enum status store_upload_begin(struct store *store, const char *key,
                                          struct store_upload **out, struct error *err);
MUST_CHECK enum status store_upload_write(struct store_upload *upload, const struct iovec *parts,
                                          size_t count, struct error *err);
MUST_CHECK enum status store_upload_finish(struct store_upload *upload, struct error *err);
/* Abandons the upload unless it finished. Accepts NULL. */
void store_upload_destroy(struct store_upload *upload);

/* Appends the key of each object under `prefix`, which ends in '/', and a NUL. */
MUST_CHECK enum status store_list(struct store *store, const char *prefix, struct buffer *keys,
                                  struct error *err);
/* For objects that another writer, DuckDB, puts under `prefix` and does not sync. The first call
 * notes in `mark` what is there. The second makes durable whatever has appeared since. */
MUST_CHECK enum status store_mark(struct store *store, const char *prefix, struct buffer *mark,
                                  struct error *err);
MUST_CHECK enum status store_sync_since(struct store *store, const char *prefix, struct bytes mark,
                                        struct error *err);
/* One object or, if `key` ends in '/', all under it. Succeeds if there is none. */
MUST_CHECK enum status store_remove(struct store *store, const char *key, struct error *err);
/* Discards what a crash left of uploads under `prefix`. None may be running there. */
MUST_CHECK enum status store_abandon_uploads(struct store *store, const char *prefix,
                                             struct error *err);
