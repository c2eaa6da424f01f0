/* The inside of the service, for this folder only. Constant once made, but for its counter. */
#pragma once

#include "sql/workspace.h"

struct sql_service {
    struct sql_config config; /* its strings are in `arena` */
    struct arena arena;
    struct catalogs *catalogs;
    struct workspaces *workspaces;
    /* For columns' defaults alone, so that no query's failure or greed can reach a write. */
    struct workspaces *evaluators;
    atomic_uint lock_waiters;
};
