#include "log/reserve.h"

#include <stdlib.h>

#include "base/logging.h"

enum status reserve_init(struct reserve *reserve, const struct log_config *config,
                         struct error *err) {
    *reserve = (struct reserve){.fs = config->fs, .size = config->reserve_size};
    pthread_mutex_init(&reserve->mutex, NULL);
    if (config->reserve_path && reserve->size > 0 &&
        !(reserve->path = strdup(config->reserve_path)))
        return error_no_memory(err);
    return STATUS_OK;
}

void reserve_free(struct reserve *reserve) {
    free(reserve->path);
    pthread_mutex_destroy(&reserve->mutex);
}

static void remove_file(struct reserve *reserve) {
    struct error err;
    if (fs_remove(reserve->fs, reserve->path, &err))
        logging_warning("log_remove_failed", "%s", err.message);
    reserve->held = false;
}

static enum status make_file(struct reserve *reserve, struct error *err) {
    struct file *file = NULL;
    remove_file(reserve); /* an earlier run's may be incomplete */
    enum status status =
        file_open(reserve->fs, reserve->path, FILE_WRITE | FILE_CREATE, &file, err);
    if (!status)
        status = file_allocate(file, reserve->size, err);
    file_close(file);
    reserve->held = !status;
    if (status)
        remove_file(reserve);
    return status;
}

enum status reserve_restore(struct reserve *reserve, struct error *err) {
    pthread_mutex_lock(&reserve->mutex);
    enum status status = reserve->path && !reserve->held ? make_file(reserve, err) : STATUS_OK;
    pthread_mutex_unlock(&reserve->mutex);
    return status;
}

void reserve_release(struct reserve *reserve) {
    pthread_mutex_lock(&reserve->mutex);
    if (reserve->path)
        remove_file(reserve);
    pthread_mutex_unlock(&reserve->mutex);
}
