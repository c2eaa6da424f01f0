/* A file that only takes up room, and goes when the disk fills, so that the publisher has space to
 * work in. Logs take no new space until it is back. Any thread; calls block. */
#pragma once

#include <pthread.h>

#include "log/log.h"

struct reserve {
    struct fs *fs;
    char *path; /* NULL if there is to be no reserve */
    uint64_t size;
    pthread_mutex_t mutex; /* guards `held` and the file */
    bool held;
};

MUST_CHECK enum status reserve_init(struct reserve *reserve, const struct log_config *config,
                                    struct error *err);
void reserve_free(struct reserve *reserve);

/* Call before taking disk space. Quick when the reserve is in place. */
MUST_CHECK enum status reserve_restore(struct reserve *reserve, struct error *err);
void reserve_release(struct reserve *reserve);
