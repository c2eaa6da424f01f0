/* The clients whose ways would otherwise change what is stored. Each use gives its reason. */
#pragma once

#include "protocols/flight/grpc/call.h"

enum caller {
    CALLER_OTHER,
    CALLER_ADBC,
    CALLER_JAVA, /* the JDBC driver names itself only in later versions */
};

static inline enum caller caller_of(const struct call *call) {
    static const char adbc[] = "ADBC Flight SQL Driver";
    const char *agent = call_header(call, "user-agent");
    if (agent && strncmp(agent, adbc, strlen(adbc)) == 0)
        return CALLER_ADBC;
    return agent && strstr(agent, "grpc-java") ? CALLER_JAVA : CALLER_OTHER;
}
