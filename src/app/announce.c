#include "app/announce.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "app/admin.h"
#include "base/fs.h"
#include "base/quote.h"

/* Links stay as they are, since a renewal points them elsewhere. */
static void write_absolute(struct buffer *json, const char *path) {
    char folder[PATH_MAX], joined[2 * PATH_MAX];
    if (path[0] != '/' && getcwd(folder, sizeof folder)) {
        snprintf(joined, sizeof joined, "%s/%s", folder, path);
        path = joined;
    }
    quote_json(json, bytes_of_string(path));
}

enum status announce_to_programs(const struct data_folder *folder,
                                 const struct endpoints *endpoints, struct error *err) {
    struct buffer json = {0};
    buffer_printf(&json, "{\"pid\": %d, \"address\": ", getpid());
    quote_json(&json, bytes_of_string(endpoints->address));
    buffer_printf(&json, ", \"pg_port\": %d, \"http_port\": %d, \"kafka_port\": %d",
                  endpoints->pg_port, endpoints->http_port, endpoints->kafka_port);
    buffer_printf(&json, ", \"flight_port\": %d", endpoints->flight_port);
    buffer_printf(&json, ", \"tls\": %s, \"tls_cert\": ", endpoints->tls_cert ? "true" : "false");
    if (endpoints->tls_cert)
        write_absolute(&json, endpoints->tls_cert);
    else
        buffer_add_string(&json, "null");
    buffer_add_string(&json, "}\n");
    enum status status = buffer_check(&json, err);
    if (status == STATUS_OK)
        status = fs_save(fs_system(), folder->announcement, buffer_bytes(&json), err);
    buffer_free(&json);
    return status;
}

/* Shell text that yields the password, for use between double quotes. */
static void write_password(struct buffer *out, const char *path) {
    if (access(path, F_OK) != 0) {
        buffer_add_string(out, "$WEIR_ADMIN_PASSWORD");
        return;
    }
    buffer_add_string(out, "$(cat '");
    for (const char *c = path; *c; c++) {
        if (*c == '\'')
            buffer_add_string(out, "'\\'");
        buffer_add(out, c, 1);
    }
    buffer_add_string(out, "')");
}

const char *announce_reachable(const char *address) {
    if (strcmp(address, "0.0.0.0") == 0)
        return "127.0.0.1";
    return strcmp(address, "::") == 0 ? "::1" : address;
}

void announce_to_people(const struct data_folder *folder, const struct endpoints *endpoints) {
    const char *host = announce_reachable(endpoints->address);
    bool v6 = strchr(host, ':') != NULL, tls = endpoints->tls_cert != NULL;
    struct buffer text = {0};
    write_password(&text, folder->admin_password);
    const char *password = buffer_string(&text);
    printf("\nWeir is ready, %s TLS; Ctrl-C stops it. In another terminal, try:\n\n",
           tls ? "with" : "without");
    printf("  PGPASSWORD=\"%s\" %spsql -h %s -p %d -U " ADMIN_NAME " weir\n\n", password,
           tls ? "PGSSLMODE=require " : "", host, endpoints->pg_port);
    printf("  curl -u \"" ADMIN_NAME ":%s\" %s://%s%s%s:%d/v1/query?database=weir'"
           " -d 'SELECT 42 AS answer'\n\n",
           password, tls ? "-k 'https" : "'http", v6 ? "[" : "", host, v6 ? "]" : "",
           endpoints->http_port);
    if (tls)
        puts("These do not check the certificate. From elsewhere, use its host name, with "
             "PGSSLMODE=verify-full and without -k.\n");
    fflush(stdout);
    buffer_free(&text);
}
