/* Finds the session that a cancel request names. The request comes on a connection of its own and
 * without a login, so the random key is its only credential. Any thread; nothing blocks. */
#pragma once

#include <pthread.h>

#include "sql/host.h"

enum {
    CANCEL_BUCKETS = 1024
};

/* Embedded in whatever owns the session. */
struct cancel_target {
    uint32_t process, secret;
    struct session *session; /* NULL unless registered */
    struct cancel_target *next;
};

struct cancel_registry {
    pthread_mutex_t mutex; /* guards the buckets and targets' `session`; before a session's locks */
    struct cancel_target *buckets[CANCEL_BUCKETS];
};

#define CANCEL_REGISTRY_EMPTY \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* Gives the target its key. */
void cancel_register(struct cancel_registry *registry, struct cancel_target *target,
                     struct session *session);
/* From its return the session may be destroyed. Accepts a target that was never registered. */
void cancel_unregister(struct cancel_registry *registry, struct cancel_target *target);

/* Whether the key was right. */
bool cancel_by_key(struct cancel_registry *registry, uint32_t process, uint32_t secret);
void cancel_directly(struct cancel_registry *registry, struct cancel_target *target);
