#include "protocols/pgwire/cancel.h"

#include "base/random.h"

/* The link that leads to the process's target, or the NULL that ends its bucket. */
static struct cancel_target **find(struct cancel_registry *registry, uint32_t process) {
    struct cancel_target **link = &registry->buckets[process % CANCEL_BUCKETS];
    while (*link && (*link)->process != process)
        link = &(*link)->next;
    return link;
}

void cancel_register(struct cancel_registry *registry, struct cancel_target *target,
                     struct session *session) {
    uint32_t process = session_process(session), secret;
    random_fill(&secret, sizeof secret);
    pthread_mutex_lock(&registry->mutex);
    target->process = process;
    target->secret = secret;
    target->session = session;
    *find(registry, process) = target;
    pthread_mutex_unlock(&registry->mutex);
}

void cancel_unregister(struct cancel_registry *registry, struct cancel_target *target) {
    pthread_mutex_lock(&registry->mutex);
    if (target->session)
        *find(registry, target->process) = target->next;
    target->session = NULL;
    pthread_mutex_unlock(&registry->mutex);
}

static void cancel(struct cancel_target *target) {
    if (target->session)
        session_cancel(target->session);
}

bool cancel_by_key(struct cancel_registry *registry, uint32_t process, uint32_t secret) {
    pthread_mutex_lock(&registry->mutex);
    struct cancel_target *target = *find(registry, process);
    bool right = target && target->secret == secret;
    if (right)
        cancel(target);
    pthread_mutex_unlock(&registry->mutex);
    return right;
}

void cancel_directly(struct cancel_registry *registry, struct cancel_target *target) {
    pthread_mutex_lock(&registry->mutex);
    cancel(target);
    pthread_mutex_unlock(&registry->mutex);
}
