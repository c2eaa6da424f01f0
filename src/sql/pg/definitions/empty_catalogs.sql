-- The system catalogs of things that Weir does not have.

TABLE pg_aggregate 2600 (
    aggfnoid regproc, aggkind "char", aggnumdirectargs int2, aggtransfn regproc, aggfinalfn regproc,
    aggcombinefn regproc, aggserialfn regproc, aggdeserialfn regproc, aggmtransfn regproc,
    aggminvtransfn regproc, aggmfinalfn regproc, aggfinalextra bool, aggmfinalextra bool,
    aggfinalmodify "char", aggmfinalmodify "char", aggsortop oid, aggtranstype oid,
    aggtransspace int4, aggmtranstype oid, aggmtransspace int4, agginitval text, aggminitval text
);

TABLE pg_amop 2602 (
    oid oid, amopfamily oid, amoplefttype oid, amoprighttype oid, amopstrategy int2,
    amoppurpose "char", amopopr oid, amopmethod oid, amopsortfamily oid
);

TABLE pg_amproc 2603 (
    oid oid, amprocfamily oid, amproclefttype oid, amprocrighttype oid, amprocnum int2,
    amproc regproc
);

TABLE pg_auth_members 1261 (
    roleid oid, member oid, grantor oid, admin_option bool
);

TABLE pg_cast 2605 (
    oid oid, castsource oid, casttarget oid, castfunc oid, castcontext "char", castmethod "char"
);

TABLE pg_constraint 2606 (
    oid oid, conname name, connamespace oid, contype "char", condeferrable bool, condeferred bool,
    convalidated bool, conrelid oid, contypid oid, conindid oid, conparentid oid, confrelid oid,
    confupdtype "char", confdeltype "char", confmatchtype "char", conislocal bool, coninhcount int4,
    connoinherit bool, conkey int2[], confkey int2[], conpfeqop oid[], conppeqop oid[],
    conffeqop oid[], confdelsetcols int2[], conexclop oid[], conbin pg_node_tree
);

TABLE pg_conversion 2607 (
    oid oid, conname name, connamespace oid, conowner oid, conforencoding int4, contoencoding int4,
    conproc regproc, condefault bool
);

TABLE pg_db_role_setting 2964 (
    setdatabase oid, setrole oid, setconfig text[]
);

TABLE pg_default_acl 826 (
    oid oid, defaclrole oid, defaclnamespace oid, defaclobjtype "char", defaclacl aclitem[]
);

TABLE pg_depend 2608 (
    classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, refobjsubid int4,
    deptype "char"
);

TABLE pg_enum 3501 (
    oid oid, enumtypid oid, enumsortorder float4, enumlabel name
);

TABLE pg_event_trigger 3466 (
    oid oid, evtname name, evtevent name, evtowner oid, evtfoid oid, evtenabled "char",
    evttags text[]
);

TABLE pg_extension 3079 (
    oid oid, extname name, extowner oid, extnamespace oid, extrelocatable bool, extversion text,
    extconfig oid[], extcondition text[]
);

TABLE pg_foreign_data_wrapper 2328 (
    oid oid, fdwname name, fdwowner oid, fdwhandler oid, fdwvalidator oid, fdwacl aclitem[],
    fdwoptions text[]
);

TABLE pg_foreign_server 1417 (
    oid oid, srvname name, srvowner oid, srvfdw oid, srvtype text, srvversion text,
    srvacl aclitem[], srvoptions text[]
);

TABLE pg_foreign_table 3118 (
    ftrelid oid, ftserver oid, ftoptions text[]
);

TABLE pg_index 2610 (
    indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indisunique bool,
    indnullsnotdistinct bool, indisprimary bool, indisexclusion bool, indimmediate bool,
    indisclustered bool, indisvalid bool, indcheckxmin bool, indisready bool, indislive bool,
    indisreplident bool, indkey int2vector, indcollation oidvector, indclass oidvector,
    indoption int2vector, indexprs pg_node_tree, indpred pg_node_tree
);

TABLE pg_inherits 2611 (
    inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool
);

TABLE pg_init_privs 3394 (
    objoid oid, classoid oid, objsubid int4, privtype "char", initprivs aclitem[]
);

TABLE pg_largeobject 2613 (
    loid oid, pageno int4, data bytea
);

TABLE pg_largeobject_metadata 2995 (
    oid oid, lomowner oid, lomacl aclitem[]
);

TABLE pg_opclass 2616 (
    oid oid, opcmethod oid, opcname name, opcnamespace oid, opcowner oid, opcfamily oid,
    opcintype oid, opcdefault bool, opckeytype oid
);

TABLE pg_operator 2617 (
    oid oid, oprname name, oprnamespace oid, oprowner oid, oprkind "char", oprcanmerge bool,
    oprcanhash bool, oprleft oid, oprright oid, oprresult oid, oprcom oid, oprnegate oid,
    oprcode regproc, oprrest regproc, oprjoin regproc
);

TABLE pg_opfamily 2753 (
    oid oid, opfmethod oid, opfname name, opfnamespace oid, opfowner oid
);

TABLE pg_parameter_acl 6243 (
    oid oid, parname text, paracl aclitem[]
);

TABLE pg_partitioned_table 3350 (
    partrelid oid, partstrat "char", partnatts int2, partdefid oid, partattrs int2vector,
    partclass oidvector, partcollation oidvector, partexprs pg_node_tree
);

TABLE pg_policy 3256 (
    oid oid, polname name, polrelid oid, polcmd "char", polpermissive bool, polroles oid[],
    polqual pg_node_tree, polwithcheck pg_node_tree
);

TABLE pg_publication 6104 (
    oid oid, pubname name, pubowner oid, puballtables bool, pubinsert bool, pubupdate bool,
    pubdelete bool, pubtruncate bool, pubviaroot bool
);

TABLE pg_publication_namespace 6237 (
    oid oid, pnpubid oid, pnnspid oid
);

TABLE pg_publication_rel 6106 (
    oid oid, prpubid oid, prrelid oid, prqual pg_node_tree, prattrs int2vector
);

TABLE pg_range 3541 (
    rngtypid oid, rngsubtype oid, rngmultitypid oid, rngcollation oid, rngsubopc oid,
    rngcanonical regproc, rngsubdiff regproc
);

TABLE pg_replication_origin 6000 (
    roident oid, roname text
);

TABLE pg_rewrite 2618 (
    oid oid, rulename name, ev_class oid, ev_type "char", ev_enabled "char", is_instead bool,
    ev_qual pg_node_tree, ev_action pg_node_tree
);

TABLE pg_seclabel 3596 (
    objoid oid, classoid oid, objsubid int4, provider text, label text
);

TABLE pg_sequence 2224 (
    seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8, seqmin int8,
    seqcache int8, seqcycle bool
);

TABLE pg_shdepend 1214 (
    dbid oid, classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, deptype "char"
);

TABLE pg_shseclabel 3592 (
    objoid oid, classoid oid, provider text, label text
);

TABLE pg_statistic 2619 (
    starelid oid, staattnum int2, stainherit bool, stanullfrac float4, stawidth int4,
    stadistinct float4, stakind1 int2, stakind2 int2, stakind3 int2, stakind4 int2, stakind5 int2,
    staop1 oid, staop2 oid, staop3 oid, staop4 oid, staop5 oid, stacoll1 oid, stacoll2 oid,
    stacoll3 oid, stacoll4 oid, stacoll5 oid, stanumbers1 float4[], stanumbers2 float4[],
    stanumbers3 float4[], stanumbers4 float4[], stanumbers5 float4[], stavalues1 anyarray,
    stavalues2 anyarray, stavalues3 anyarray, stavalues4 anyarray, stavalues5 anyarray
);

TABLE pg_statistic_ext 3381 (
    oid oid, stxrelid oid, stxname name, stxnamespace oid, stxowner oid, stxstattarget int4,
    stxkeys int2vector, stxkind "char"[], stxexprs pg_node_tree
);

TABLE pg_subscription 6100 (
    oid oid, subdbid oid, subskiplsn pg_lsn, subname name, subowner oid, subenabled bool,
    subbinary bool, substream bool, subtwophasestate "char", subdisableonerr bool, subconninfo text,
    subslotname name, subsynccommit text, subpublications text[]
);

TABLE pg_subscription_rel 6102 (
    srsubid oid, srrelid oid, srsubstate "char", srsublsn pg_lsn
);

TABLE pg_transform 3576 (
    oid oid, trftype oid, trflang oid, trffromsql regproc, trftosql regproc
);

TABLE pg_trigger 2620 (
    oid oid, tgrelid oid, tgparentid oid, tgname name, tgfoid oid, tgtype int2, tgenabled "char",
    tgisinternal bool, tgconstrrelid oid, tgconstrindid oid, tgconstraint oid, tgdeferrable bool,
    tginitdeferred bool, tgnargs int2, tgattr int2vector, tgargs bytea, tgqual pg_node_tree,
    tgoldtable name, tgnewtable name
);

TABLE pg_ts_config 3602 (
    oid oid, cfgname name, cfgnamespace oid, cfgowner oid, cfgparser oid
);

TABLE pg_ts_config_map 3603 (
    mapcfg oid, maptokentype int4, mapseqno int4, mapdict oid
);

TABLE pg_ts_dict 3600 (
    oid oid, dictname name, dictnamespace oid, dictowner oid, dicttemplate oid, dictinitoption text
);

TABLE pg_ts_parser 3601 (
    oid oid, prsname name, prsnamespace oid, prsstart regproc, prstoken regproc, prsend regproc,
    prsheadline regproc, prslextype regproc
);

TABLE pg_ts_template 3764 (
    oid oid, tmplname name, tmplnamespace oid, tmplinit regproc, tmpllexize regproc
);

TABLE pg_user_mapping 1418 (
    oid oid, umuser oid, umserver oid, umoptions text[]
);
