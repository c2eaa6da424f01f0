/* The open catalogs, and who may see them. Any thread. */
#pragma once

#include "control/control.h"
#include "lake/lake.h"

struct catalogs;

/* Opens every catalog, finishing any creation or drop that a crash interrupted. */
MUST_CHECK enum status catalogs_open(struct control *control, struct lake_service *lakes,
                                     struct catalogs **out, struct error *err);
/* Publishes what is pending. Accepts NULL. */
void catalogs_close(struct catalogs *catalogs);

enum {
    PERSONAL_NAME_SIZE = CONTROL_MAX_NAME_SIZE + sizeof "__stream"
};

void catalogs_personal_name(const struct user *user, char out[PERSONAL_NAME_SIZE]);

/* Ignores ASCII case; STATUS_NO_CATALOG. The caller releases the lake. Does not block. */
MUST_CHECK enum status catalogs_find(struct catalogs *catalogs, const struct user *user,
                                     const char *name, struct lake **out, struct error *err);
/* The same for a name that a client connects with, where NULL, "", the user's name, "postgres" and
 * "weir" all mean the personal catalog. */
MUST_CHECK enum status catalogs_find_database(struct catalogs *catalogs, const struct user *user,
                                              const char *name, struct lake **out,
                                              struct error *err);
/* The same by its UUID. */
MUST_CHECK enum status catalogs_find_id(struct catalogs *catalogs, const struct user *user,
                                        const char *id, struct lake **out, struct error *err);

struct catalog_list {
    size_t count;
    struct lake **lakes;
    struct catalog_record *records; /* only if asked for */
    struct arena arena;
};

/* Those that the user sees, oldest first; all of them if `user` is NULL. Does not block. */
MUST_CHECK enum status catalogs_list(struct catalogs *catalogs, const struct user *user,
                                     bool with_records, struct catalog_list *out,
                                     struct error *err);
void catalog_list_free(struct catalog_list *list);

/* Whether a database may be called so. */
MUST_CHECK enum status catalogs_check_name(const struct user *user, const char *name,
                                           struct error *err);
/* STATUS_EXISTS. */
MUST_CHECK enum status catalogs_create(struct catalogs *catalogs, const struct user *user,
                                       const char *name, struct error *err);
MUST_CHECK enum status catalogs_create_described(struct catalogs *catalogs, const struct user *user,
                                                 const char *name, const char *description,
                                                 struct error *err);
/* "" removes the description. */
MUST_CHECK enum status catalogs_describe(struct catalogs *catalogs, const struct user *user,
                                         const char *name, const char *description,
                                         struct error *err);
/* `let_go` is called once nobody can find the catalog and before its files go. */
MUST_CHECK enum status catalogs_drop(struct catalogs *catalogs, const struct user *user,
                                     const char *name, void (*let_go)(void *context), void *context,
                                     struct error *err);
