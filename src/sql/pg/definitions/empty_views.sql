-- The system views of things that Weir does not have.

VIEW pg_available_extension_versions 12085 (
    name name, version text, installed bool, superuser bool, trusted bool, relocatable bool,
    schema name, requires name[], comment text
);

VIEW pg_available_extensions 12081 (
    name name, default_version text, installed_version text, comment text
);

VIEW pg_backend_memory_contexts 12138 (
    name text, ident text, parent text, level int4, total_bytes int8, total_nblocks int8,
    free_bytes int8, free_chunks int8, used_bytes int8
);

VIEW pg_config 12130 (
    name text, setting text
);

VIEW pg_file_settings 12110 (
    sourcefile text, sourceline int4, seqno int4, name text, setting text, applied bool, error text
);

VIEW pg_group 12010 (
    groname name, grosysid oid, grolist oid[]
);

VIEW pg_hba_file_rules 12114 (
    line_number int4, type text, database text[], user_name text[], address text, netmask text,
    auth_method text, options text[], error text
);

VIEW pg_ident_file_mappings 12118 (
    line_number int4, map_name text, sys_name text, pg_username text, error text
);

VIEW pg_indexes 12043 (
    schemaname name, tablename name, indexname name, tablespace name, indexdef text
);

VIEW pg_locks 12073 (
    locktype text, database oid, relation oid, page int4, tuple int2, virtualxid text,
    transactionid xid, classid oid, objid oid, objsubid int2, virtualtransaction text, pid int4,
    mode text, granted bool, fastpath bool, waitstart timestamptz
);

VIEW pg_matviews 12038 (
    schemaname name, matviewname name, matviewowner name, tablespace name, hasindexes bool,
    ispopulated bool, definition text
);

VIEW pg_policies 12018 (
    schemaname name, tablename name, policyname name, permissive text, roles name[], cmd text,
    qual text, with_check text
);

VIEW pg_prepared_xacts 12090 (
    transaction xid, gid text, prepared timestamptz, owner name, database name
);

VIEW pg_publication_tables 12068 (
    pubname name, schemaname name, tablename name, attnames name[], rowfilter text
);

VIEW pg_replication_origin_status 12332 (
    local_id oid, external_id text, remote_lsn pg_lsn, local_lsn pg_lsn
);

VIEW pg_replication_slots 12257 (
    slot_name name, plugin name, slot_type text, datoid oid, database name, temporary bool,
    active bool, active_pid int4, xmin xid, catalog_xmin xid, restart_lsn pg_lsn,
    confirmed_flush_lsn pg_lsn, wal_status text, safe_wal_size int8, two_phase bool
);

VIEW pg_rules 12023 (
    schemaname name, tablename name, rulename name, definition text
);

VIEW pg_seclabels 12099 (
    objoid oid, classoid oid, objsubid int4, objtype text, objnamespace oid, objname text,
    provider text, label text
);

VIEW pg_sequences 12048 (
    schemaname name, sequencename name, sequenceowner name, data_type regtype, start_value int8,
    min_value int8, max_value int8, increment_by int8, cycle bool, cache_size int8, last_value int8
);

VIEW pg_shmem_allocations 12134 (
    name text, off int8, size int8, allocated_size int8
);

VIEW pg_stat_all_indexes 12183 (
    relid oid, indexrelid oid, schemaname name, relname name, indexrelname name, idx_scan int8,
    idx_tup_read int8, idx_tup_fetch int8
);

VIEW pg_stat_archiver 12285 (
    archived_count int8, last_archived_wal text, last_archived_time timestamptz, failed_count int8,
    last_failed_wal text, last_failed_time timestamptz, stats_reset timestamptz
);

VIEW pg_stat_bgwriter 12289 (
    checkpoints_timed int8, checkpoints_req int8, checkpoint_write_time float8,
    checkpoint_sync_time float8, buffers_checkpoint int8, buffers_clean int8, maxwritten_clean int8,
    buffers_backend int8, buffers_backend_fsync int8, buffers_alloc int8, stats_reset timestamptz
);

VIEW pg_stat_database_conflicts 12271 (
    datid oid, datname name, confl_tablespace int8, confl_lock int8, confl_snapshot int8,
    confl_bufferpin int8, confl_deadlock int8
);

VIEW pg_stat_gssapi 12253 (
    pid int4, gss_authenticated bool, principal text, encrypted bool
);

VIEW pg_stat_progress_analyze 12297 (
    pid int4, datid oid, datname name, relid oid, phase text, sample_blks_total int8,
    sample_blks_scanned int8, ext_stats_total int8, ext_stats_computed int8,
    child_tables_total int8, child_tables_done int8, current_child_table_relid oid
);

VIEW pg_stat_progress_basebackup 12317 (
    pid int4, phase text, backup_total int8, backup_streamed int8, tablespaces_total int8,
    tablespaces_streamed int8
);

VIEW pg_stat_progress_cluster 12307 (
    pid int4, datid oid, datname name, relid oid, command text, phase text, cluster_index_relid oid,
    heap_tuples_scanned int8, heap_tuples_written int8, heap_blks_total int8,
    heap_blks_scanned int8, index_rebuild_count int8
);

VIEW pg_stat_progress_copy 12322 (
    pid int4, datid oid, datname name, relid oid, command text, type text, bytes_processed int8,
    bytes_total int8, tuples_processed int8, tuples_excluded int8
);

VIEW pg_stat_progress_create_index 12312 (
    pid int4, datid oid, datname name, relid oid, index_relid oid, command text, phase text,
    lockers_total int8, lockers_done int8, current_locker_pid int8, blocks_total int8,
    blocks_done int8, tuples_total int8, tuples_done int8, partitions_total int8,
    partitions_done int8
);

VIEW pg_stat_progress_vacuum 12302 (
    pid int4, datid oid, datname name, relid oid, phase text, heap_blks_total int8,
    heap_blks_scanned int8, heap_blks_vacuumed int8, index_vacuum_count int8, max_dead_tuples int8,
    num_dead_tuples int8
);

VIEW pg_stat_recovery_prefetch 12240 (
    stats_reset timestamptz, prefetch int8, hit int8, skip_init int8, skip_new int8, skip_fpw int8,
    skip_rep int8, wal_distance int4, block_distance int4, io_depth int4
);

VIEW pg_stat_replication 12227 (
    pid int4, usesysid oid, usename name, application_name text, client_addr inet,
    client_hostname text, client_port int4, backend_start timestamptz, backend_xmin xid, state text,
    sent_lsn pg_lsn, write_lsn pg_lsn, flush_lsn pg_lsn, replay_lsn pg_lsn, write_lag interval,
    flush_lag interval, replay_lag interval, sync_priority int4, sync_state text,
    reply_time timestamptz
);

VIEW pg_stat_replication_slots 12262 (
    slot_name text, spill_txns int8, spill_count int8, spill_bytes int8, stream_txns int8,
    stream_count int8, stream_bytes int8, total_txns int8, total_bytes int8, stats_reset timestamptz
);

VIEW pg_stat_slru 12232 (
    name text, blks_zeroed int8, blks_hit int8, blks_read int8, blks_written int8, blks_exists int8,
    flushes int8, truncates int8, stats_reset timestamptz
);

VIEW pg_stat_ssl 12249 (
    pid int4, ssl bool, version text, cipher text, bits int4, client_dn text, client_serial numeric,
    issuer_dn text
);

VIEW pg_stat_subscription 12244 (
    subid oid, subname name, pid int4, relid oid, received_lsn pg_lsn,
    last_msg_send_time timestamptz, last_msg_receipt_time timestamptz, latest_end_lsn pg_lsn,
    latest_end_time timestamptz
);

VIEW pg_stat_subscription_stats 12336 (
    subid oid, subname name, apply_error_count int8, sync_error_count int8, stats_reset timestamptz
);

VIEW pg_stat_sys_indexes 12188 FROM pg.pg_stat_all_indexes;

VIEW pg_stat_user_functions 12275 (
    funcid oid, schemaname name, funcname name, calls int8, total_time float8, self_time float8
);

VIEW pg_stat_user_indexes 12192 FROM pg.pg_stat_all_indexes;

VIEW pg_stat_wal 12293 (
    wal_records int8, wal_fpi int8, wal_bytes numeric, wal_buffers_full int8, wal_write int8,
    wal_sync int8, wal_write_time float8, wal_sync_time float8, stats_reset timestamptz
);

VIEW pg_stat_wal_receiver 12236 (
    pid int4, status text, receive_start_lsn pg_lsn, receive_start_tli int4, written_lsn pg_lsn,
    flushed_lsn pg_lsn, received_tli int4, last_msg_send_time timestamptz,
    last_msg_receipt_time timestamptz, latest_end_lsn pg_lsn, latest_end_time timestamptz,
    slot_name text, sender_host text, sender_port int4, conninfo text
);

VIEW pg_stat_xact_all_tables 12147 (
    relid oid, schemaname name, relname name, seq_scan int8, seq_tup_read int8, idx_scan int8,
    idx_tup_fetch int8, n_tup_ins int8, n_tup_upd int8, n_tup_del int8, n_tup_hot_upd int8
);

VIEW pg_stat_xact_sys_tables 12157 FROM pg.pg_stat_xact_all_tables;

VIEW pg_stat_xact_user_functions 12280 FROM pg.pg_stat_user_functions;

VIEW pg_stat_xact_user_tables 12166 FROM pg.pg_stat_xact_all_tables;

VIEW pg_statio_all_indexes 12196 (
    relid oid, indexrelid oid, schemaname name, relname name, indexrelname name, idx_blks_read int8,
    idx_blks_hit int8
);

VIEW pg_statio_all_sequences 12209 (
    relid oid, schemaname name, relname name, blks_read int8, blks_hit int8
);

VIEW pg_statio_sys_indexes 12201 FROM pg.pg_statio_all_indexes;

VIEW pg_statio_sys_sequences 12214 FROM pg.pg_statio_all_sequences;

VIEW pg_statio_user_indexes 12205 FROM pg.pg_statio_all_indexes;

VIEW pg_statio_user_sequences 12218 FROM pg.pg_statio_all_sequences;

VIEW pg_stats 12053 (
    schemaname name, tablename name, attname name, inherited bool, null_frac float4, avg_width int4,
    n_distinct float4, most_common_vals anyarray, most_common_freqs float4[],
    histogram_bounds anyarray, correlation float4, most_common_elems anyarray,
    most_common_elem_freqs float4[], elem_count_histogram float4[]
);

VIEW pg_stats_ext 12058 (
    schemaname name, tablename name, statistics_schemaname name, statistics_name name,
    statistics_owner name, attnames name[], exprs text[], kinds "char"[], inherited bool,
    n_distinct pg_ndistinct, dependencies pg_dependencies, most_common_vals text[],
    most_common_val_nulls bool[], most_common_freqs float8[], most_common_base_freqs float8[]
);

VIEW pg_stats_ext_exprs 12063 (
    schemaname name, tablename name, statistics_schemaname name, statistics_name name,
    statistics_owner name, expr text, inherited bool, null_frac float4, avg_width int4,
    n_distinct float4, most_common_vals anyarray, most_common_freqs float4[],
    histogram_bounds anyarray, correlation float4, most_common_elems anyarray,
    most_common_elem_freqs float4[], elem_count_histogram float4[]
);

VIEW pg_timezone_abbrevs 12122 (
    abbrev text, utc_offset interval, is_dst bool
);

VIEW pg_user_mappings 12327 (
    umid oid, srvid oid, srvname name, umuser oid, usename name, umoptions text[]
);
