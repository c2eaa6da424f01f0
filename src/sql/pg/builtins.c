#include "sql/pg/builtins.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Ranges and geometric types are left out: no column or value of Weir's can have one. */
const struct pg_builtin pg_builtins[] = {
    {16,
     1000,
     "bool",
     1,
     'B',
     'c',
     'p',
     "bool",
     {1242, 1243, 2436, 2437},
     "boolean",
     .preferred = true},
    {17, 1001, "bytea", -1, 'U', 'i', 'x', "bytea", {1244, 31, 2412, 2413}},
    {18, 1002, "char", 1, 'Z', 'c', 'p', "char", {1245, 33, 2434, 2435}, "\"char\""},
    {19,
     1003,
     "name",
     64,
     'S',
     'c',
     'p',
     "name",
     {34, 35, 2422, 2423},
     .element = 18,
     .collation = 950},
    {20, 1016, "int8", 8, 'N', 'd', 'p', "int8", {460, 461, 2408, 2409}, "bigint"},
    {21, 1005, "int2", 2, 'N', 's', 'p', "int2", {38, 39, 2404, 2405}, "smallint"},
    {22, 1006, "int2vector", -1, 'A', 'i', 'p', "int2vector", {40, 41, 2410, 2411}, .element = 21},
    {23, 1007, "int4", 4, 'N', 'i', 'p', "int4", {42, 43, 2406, 2407}, "integer"},
    {24, 1008, "regproc", 4, 'N', 'i', 'p', "regproc", {44, 45, 2444, 2445}},
    {25,
     1009,
     "text",
     -1,
     'S',
     'i',
     'x',
     "text",
     {46, 47, 2414, 2415},
     .collation = 100,
     .preferred = true},
    {26, 1028, "oid", 4, 'N', 'i', 'p', "oid", {1798, 1799, 2418, 2419}, .preferred = true},
    {27, 1010, "tid", 6, 'U', 's', 'p', "tid", {48, 49, 2438, 2439}},
    {28, 1011, "xid", 4, 'U', 'i', 'p', "xid", {50, 51, 2440, 2441}},
    {29, 1012, "cid", 4, 'U', 'i', 'p', "cid", {52, 53, 2442, 2443}},
    {30, 1013, "oidvector", -1, 'A', 'i', 'p', "oidvector", {54, 55, 2420, 2421}, .element = 26},
    {114, 199, "json", -1, 'U', 'i', 'x', "json_", {321, 322, 323, 324}},
    {142, 143, "xml", -1, 'U', 'i', 'x', "xml_", {2893, 2894, 2898, 2899}},
    {194,
     0,
     "pg_node_tree",
     -1,
     'Z',
     'i',
     'x',
     "pg_node_tree_",
     {195, 196, 197, 198},
     .collation = 100},
    {269, 0, "table_am_handler", 4, 'P', 'i', 'p', "table_am_handler_", {267, 268}},
    {325, 0, "index_am_handler", 4, 'P', 'i', 'p', "index_am_handler_", {326, 327}},
    {650, 651, "cidr", -1, 'I', 'i', 'm', "cidr_", {1267, 1427, 2498, 2499}},
    {700, 1021, "float4", 4, 'N', 'i', 'p', "float4", {200, 201, 2424, 2425}, "real"},
    {701,
     1022,
     "float8",
     8,
     'N',
     'd',
     'p',
     "float8",
     {214, 215, 2426, 2427},
     "double precision",
     .preferred = true},
    {705, 0, "unknown", -2, 'X', 'c', 'p', "unknown", {109, 110, 2416, 2417}},
    {790, 791, "money", 8, 'N', 'd', 'p', "cash_", {886, 887, 2492, 2493}},
    {829, 1040, "macaddr", 6, 'U', 'i', 'p', "macaddr_", {436, 437, 2494, 2495}},
    {869, 1041, "inet", -1, 'I', 'i', 'm', "inet_", {910, 911, 2496, 2497}, .preferred = true},
    {1033, 1034, "aclitem", 12, 'U', 'i', 'p', "aclitem", {1031, 1032}},
    {1042,
     1014,
     "bpchar",
     -1,
     'S',
     'i',
     'x',
     "bpchar",
     {1044, 1045, 2430, 2431, 2913, 2914},
     "character",
     .collation = 100},
    {1043,
     1015,
     "varchar",
     -1,
     'S',
     'i',
     'x',
     "varchar",
     {1046, 1047, 2432, 2433, 2915, 2916},
     "character varying",
     .collation = 100},
    {1082, 1182, "date", 4, 'D', 'i', 'p', "date_", {1084, 1085, 2468, 2469}},
    {1083,
     1183,
     "time",
     8,
     'D',
     'd',
     'p',
     "time_",
     {1143, 1144, 2470, 2471, 2909, 2910},
     "time without time zone"},
    {1114,
     1115,
     "timestamp",
     8,
     'D',
     'd',
     'p',
     "timestamp_",
     {1312, 1313, 2474, 2475, 2905, 2906},
     "timestamp without time zone"},
    {1184,
     1185,
     "timestamptz",
     8,
     'D',
     'd',
     'p',
     "timestamptz_",
     {1150, 1151, 2476, 2477, 2907, 2908},
     "timestamp with time zone",
     .preferred = true},
    {1186,
     1187,
     "interval",
     16,
     'T',
     'd',
     'p',
     "interval_",
     {1160, 1161, 2478, 2479, 2903, 2904},
     .preferred = true},
    {1266,
     1270,
     "timetz",
     12,
     'D',
     'd',
     'p',
     "timetz_",
     {1350, 1351, 2472, 2473, 2911, 2912},
     "time with time zone"},
    {1560, 1561, "bit", -1, 'V', 'i', 'x', "bit_", {1564, 1565, 2456, 2457, 2919, 2920}},
    {1562,
     1563,
     "varbit",
     -1,
     'V',
     'i',
     'x',
     "varbit_",
     {1579, 1580, 2458, 2459, 2902, 2921},
     "bit varying",
     .preferred = true},
    {1700, 1231, "numeric", -1, 'N', 'i', 'm', "numeric_", {1701, 1702, 2460, 2461, 2917, 2918}},
    {2202, 2207, "regprocedure", 4, 'N', 'i', 'p', "regprocedure", {2212, 2213, 2446, 2447}},
    {2203, 2208, "regoper", 4, 'N', 'i', 'p', "regoper", {2214, 2215, 2448, 2449}},
    {2204, 2209, "regoperator", 4, 'N', 'i', 'p', "regoperator", {2216, 2217, 2450, 2451}},
    {2205, 2210, "regclass", 4, 'N', 'i', 'p', "regclass", {2218, 2219, 2452, 2453}},
    {2206, 2211, "regtype", 4, 'N', 'i', 'p', "regtype", {2220, 2221, 2454, 2455}},
    {2249, 2287, "record", -1, 'P', 'd', 'x', "record_", {2290, 2291, 2402, 2403}},
    {2275, 1263, "cstring", -2, 'P', 'c', 'p', "cstring_", {2292, 2293, 2500, 2501}},
    {2276, 0, "any", 4, 'P', 'i', 'p', "any_", {2294, 2295}, "\"any\""},
    {2277, 0, "anyarray", -1, 'P', 'd', 'x', "anyarray_", {2296, 2297, 2502, 2503}},
    {2278, 0, "void", 4, 'P', 'i', 'p', "void_", {2298, 2299, 3120, 3121}},
    {2279, 0, "trigger", 4, 'P', 'i', 'p', "trigger_", {2300, 2301}},
    {2281, 0, "internal", 8, 'P', 'd', 'p', "internal_", {2304, 2305}},
    {2283, 0, "anyelement", 4, 'P', 'i', 'p', "anyelement_", {2312, 2313}},
    {2776, 0, "anynonarray", 4, 'P', 'i', 'p', "anynonarray_", {2777, 2778}},
    {2950, 2951, "uuid", 16, 'U', 'c', 'p', "uuid_", {2952, 2953, 2961, 2962}},
    {3220, 3221, "pg_lsn", 8, 'U', 'd', 'p', "pg_lsn_", {3229, 3230, 3238, 3239}},
    {3361,
     0,
     "pg_ndistinct",
     -1,
     'Z',
     'i',
     'x',
     "pg_ndistinct_",
     {3355, 3356, 3357, 3358},
     .collation = 100},
    {3402,
     0,
     "pg_dependencies",
     -1,
     'Z',
     'i',
     'x',
     "pg_dependencies_",
     {3404, 3405, 3406, 3407},
     .collation = 100},
    {3500, 0, "anyenum", 4, 'P', 'i', 'p', "anyenum_", {3504, 3505}},
    {3614, 3643, "tsvector", -1, 'U', 'i', 'x', "tsvector", {3610, 3611, 3639, 3638}},
    {3615, 3645, "tsquery", -1, 'U', 'i', 'p', "tsquery", {3612, 3613, 3641, 3640}},
    {3734, 3735, "regconfig", 4, 'N', 'i', 'p', "regconfig", {3736, 3737, 3738, 3739}},
    {3769, 3770, "regdictionary", 4, 'N', 'i', 'p', "regdictionary", {3771, 3772, 3773, 3774}},
    {3802, 3807, "jsonb", -1, 'U', 'i', 'x', "jsonb_", {3806, 3804, 3805, 3803}},
    {3838, 0, "event_trigger", 4, 'P', 'i', 'p', "event_trigger_", {3594, 3595}},
    {4089, 4090, "regnamespace", 4, 'N', 'i', 'p', "regnamespace", {4084, 4085, 4087, 4088}},
    {4096, 4097, "regrole", 4, 'N', 'i', 'p', "regrole", {4098, 4092, 4094, 4095}},
    {4191, 4192, "regcollation", 4, 'N', 'i', 'p', "regcollation", {4193, 4194, 4196, 4197}},
    {5017,
     0,
     "pg_mcv_list",
     -1,
     'Z',
     'i',
     'x',
     "pg_mcv_list_",
     {5018, 5019, 5020, 5021},
     .collation = 100},
    {5069, 271, "xid8", 8, 'U', 'd', 'p', "xid8", {5070, 5081, 5082, 5083}},
};
const size_t pg_builtin_count = COUNT_OF(pg_builtins);

const struct pg_builtin *pg_builtin_by_oid(uint32_t oid) {
    for (size_t i = 0; oid != 0 && i < pg_builtin_count; i++)
        if (pg_builtins[i].oid == oid || pg_builtins[i].array_oid == oid)
            return &pg_builtins[i];
    return NULL;
}

enum {
    BOOL = 16,
    BYTEA = 17,
    INT4 = 23,
    OID = 26,
    TABLE_HANDLER = 269,
    INDEX_HANDLER = 325,
    CSTRING_ARRAY = 1263,
    CSTRING = 2275,
    ANY_ARRAY = 2277,
    INTERNAL = 2281,
};

static const struct pg_proc other_procs[] = {
    {3, "heap_tableam_handler", TABLE_HANDLER, {INTERNAL}},
    {330, "bthandler", INDEX_HANDLER, {INTERNAL}},
    {331, "hashhandler", INDEX_HANDLER, {INTERNAL}},
    {332, "gisthandler", INDEX_HANDLER, {INTERNAL}},
    {333, "ginhandler", INDEX_HANDLER, {INTERNAL}},
    {334, "spghandler", INDEX_HANDLER, {INTERNAL}},
    {335, "brinhandler", INDEX_HANDLER, {INTERNAL}},
    {750, "array_in", ANY_ARRAY, {CSTRING, OID, INT4}},
    {751, "array_out", CSTRING, {ANY_ARRAY}},
    {2400, "array_recv", ANY_ARRAY, {INTERNAL, OID, INT4}},
    {2401, "array_send", BYTEA, {ANY_ARRAY}},
    {3688, "ts_typanalyze", BOOL, {INTERNAL}},
    {3816, "array_typanalyze", BOOL, {INTERNAL}},
    {6098, "jsonb_subscript_handler", INTERNAL, {INTERNAL}},
    {6179, "array_subscript_handler", INTERNAL, {INTERNAL}},
    {6180, "raw_array_subscript_handler", INTERNAL, {INTERNAL}},
};

static struct pg_proc procs[COUNT_OF(pg_builtins) * PG_IO_COUNT + COUNT_OF(other_procs)];
static size_t proc_count;

static struct pg_proc io_proc(const struct pg_builtin *type, enum pg_io io) {
    static const char *const suffixes[] = {"in", "out", "recv", "send", "typmodin", "typmodout"};
    const uint32_t results[] = {type->oid, CSTRING, type->oid, BYTEA, INT4, CSTRING};
    const uint32_t arguments[] = {CSTRING, type->oid, INTERNAL, type->oid, CSTRING_ARRAY, INT4};
    struct pg_proc proc = {type->io[io], .result = results[io], .arguments = {arguments[io]}};
    (void)snprintf(proc.name, sizeof proc.name, "%s%s",
                   io < PG_IO_MODIFIER_INPUT ? type->io_prefix : type->name, suffixes[io]);
    if (type->io[PG_IO_MODIFIER_INPUT] && (io == PG_IO_INPUT || io == PG_IO_RECEIVE)) {
        proc.arguments[1] = OID;
        proc.arguments[2] = INT4;
    }
    return proc;
}

static int compare_procs(const void *a, const void *b) {
    uint32_t x = ((const struct pg_proc *)a)->oid, y = ((const struct pg_proc *)b)->oid;
    return (x > y) - (x < y);
}

static void list_procs(void) {
    memcpy(procs, other_procs, sizeof other_procs);
    proc_count = COUNT_OF(other_procs);
    for (size_t i = 0; i < pg_builtin_count; i++)
        for (enum pg_io io = 0; io < PG_IO_COUNT; io++)
            if (pg_builtins[i].io[io])
                procs[proc_count++] = io_proc(&pg_builtins[i], io);
    qsort(procs, proc_count, sizeof *procs, compare_procs);
}

const struct pg_proc *pg_builtin_procs(size_t *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_procs);
    *count = proc_count;
    return procs;
}

const struct pg_proc *pg_builtin_proc(uint32_t oid) {
    size_t count = 0;
    const struct pg_proc *all = pg_builtin_procs(&count);
    return bsearch(&(struct pg_proc){oid}, all, count, sizeof *all, compare_procs);
}
