-- The views of information_schema for things that Weir does not have.

VIEW info.administrable_role_authorizations 13241 (
    grantee name, role_name name, is_grantable varchar
);

VIEW info.applicable_roles 13236 (
    grantee name, role_name name, is_grantable varchar
);

VIEW info.attributes 13245 (
    udt_catalog name, udt_schema name, udt_name name, attribute_name name, ordinal_position int4,
    attribute_default varchar, is_nullable varchar, data_type varchar,
    character_maximum_length int4, character_octet_length int4, character_set_catalog name,
    character_set_schema name, character_set_name name, collation_catalog name,
    collation_schema name, collation_name name, numeric_precision int4,
    numeric_precision_radix int4, numeric_scale int4, datetime_precision int4,
    interval_type varchar, interval_precision int4, attribute_udt_catalog name,
    attribute_udt_schema name, attribute_udt_name name, scope_catalog name, scope_schema name,
    scope_name name, maximum_cardinality int4, dtd_identifier name,
    is_derived_reference_attribute varchar
);

VIEW info.check_constraint_routine_usage 13255 (
    constraint_catalog name, constraint_schema name, constraint_name name, specific_catalog name,
    specific_schema name, specific_name name
);

VIEW info.collation_character_set_applicability 13270 (
    collation_catalog name, collation_schema name, collation_name name, character_set_catalog name,
    character_set_schema name, character_set_name name
);

VIEW info.column_column_usage 13275 (
    table_catalog name, table_schema name, table_name name, column_name name, dependent_column name
);

VIEW info.column_domain_usage 13280 (
    domain_catalog name, domain_schema name, domain_name name, table_catalog name,
    table_schema name, table_name name, column_name name
);

VIEW info.column_options 13503 (
    table_catalog name, table_schema name, table_name name, column_name name, option_name name,
    option_value varchar
);

VIEW info.column_udt_usage 13290 (
    udt_catalog name, udt_schema name, udt_name name, table_catalog name, table_schema name,
    table_name name, column_name name
);

VIEW info.constraint_column_usage 13300 (
    table_catalog name, table_schema name, table_name name, column_name name,
    constraint_catalog name, constraint_schema name, constraint_name name
);

VIEW info.constraint_table_usage 13305 (
    table_catalog name, table_schema name, table_name name, constraint_catalog name,
    constraint_schema name, constraint_name name
);

VIEW info.data_type_privileges 13488 (
    object_catalog name, object_schema name, object_name name, object_type varchar,
    dtd_identifier name
);

VIEW info.domain_constraints 13310 (
    constraint_catalog name, constraint_schema name, constraint_name name, domain_catalog name,
    domain_schema name, domain_name name, is_deferrable varchar, initially_deferred varchar
);

VIEW info.domain_udt_usage 13315 (
    udt_catalog name, udt_schema name, udt_name name, domain_catalog name, domain_schema name,
    domain_name name
);

VIEW info.domains 13320 (
    domain_catalog name, domain_schema name, domain_name name, data_type varchar,
    character_maximum_length int4, character_octet_length int4, character_set_catalog name,
    character_set_schema name, character_set_name name, collation_catalog name,
    collation_schema name, collation_name name, numeric_precision int4,
    numeric_precision_radix int4, numeric_scale int4, datetime_precision int4,
    interval_type varchar, interval_precision int4, domain_default varchar, udt_catalog name,
    udt_schema name, udt_name name, scope_catalog name, scope_schema name, scope_name name,
    maximum_cardinality int4, dtd_identifier name
);

VIEW info.foreign_data_wrapper_options 13511 (
    foreign_data_wrapper_catalog name, foreign_data_wrapper_name name, option_name name,
    option_value varchar
);

VIEW info.foreign_data_wrappers 13515 (
    foreign_data_wrapper_catalog name, foreign_data_wrapper_name name,
    authorization_identifier name, library_name varchar, foreign_data_wrapper_language varchar
);

VIEW info.foreign_server_options 13524 (
    foreign_server_catalog name, foreign_server_name name, option_name name, option_value varchar
);

VIEW info.foreign_servers 13528 (
    foreign_server_catalog name, foreign_server_name name, foreign_data_wrapper_catalog name,
    foreign_data_wrapper_name name, foreign_server_type varchar, foreign_server_version varchar,
    authorization_identifier name
);

VIEW info.foreign_table_options 13537 (
    foreign_table_catalog name, foreign_table_schema name, foreign_table_name name,
    option_name name, option_value varchar
);

VIEW info.foreign_tables 13541 (
    foreign_table_catalog name, foreign_table_schema name, foreign_table_name name,
    foreign_server_catalog name, foreign_server_name name
);

VIEW info.key_column_usage 13329 (
    constraint_catalog name, constraint_schema name, constraint_name name, table_catalog name,
    table_schema name, table_name name, column_name name, ordinal_position int4,
    position_in_unique_constraint int4
);

VIEW info.referential_constraints 13339 (
    constraint_catalog name, constraint_schema name, constraint_name name,
    unique_constraint_catalog name, unique_constraint_schema name, unique_constraint_name name,
    match_option varchar, update_rule varchar, delete_rule varchar
);

VIEW info.role_routine_grants 13358 (
    grantor name, grantee name, specific_catalog name, specific_schema name, specific_name name,
    routine_catalog name, routine_schema name, routine_name name, privilege_type varchar,
    is_grantable varchar
);

VIEW info.role_udt_grants 13450 (
    grantor name, grantee name, udt_catalog name, udt_schema name, udt_name name,
    privilege_type varchar, is_grantable varchar
);

VIEW info.role_usage_grants 13459 (
    grantor name, grantee name, object_catalog name, object_schema name, object_name name,
    object_type varchar, privilege_type varchar, is_grantable varchar
);

VIEW info.routine_column_usage 13348 (
    specific_catalog name, specific_schema name, specific_name name, routine_catalog name,
    routine_schema name, routine_name name, table_catalog name, table_schema name, table_name name,
    column_name name
);

VIEW info.routine_privileges 13353 (
    grantor name, grantee name, specific_catalog name, specific_schema name, specific_name name,
    routine_catalog name, routine_schema name, routine_name name, privilege_type varchar,
    is_grantable varchar
);

VIEW info.routine_routine_usage 13362 (
    specific_catalog name, specific_schema name, specific_name name, routine_catalog name,
    routine_schema name, routine_name name
);

VIEW info.routine_sequence_usage 13367 (
    specific_catalog name, specific_schema name, specific_name name, routine_catalog name,
    routine_schema name, routine_name name, sequence_catalog name, sequence_schema name,
    sequence_name name
);

VIEW info.routine_table_usage 13372 (
    specific_catalog name, specific_schema name, specific_name name, routine_catalog name,
    routine_schema name, routine_name name, table_catalog name, table_schema name, table_name name
);

VIEW info.sequences 13386 (
    sequence_catalog name, sequence_schema name, sequence_name name, data_type varchar,
    numeric_precision int4, numeric_precision_radix int4, numeric_scale int4, start_value varchar,
    minimum_value varchar, maximum_value varchar, increment varchar, cycle_option varchar
);

VIEW info.transforms 13430 (
    udt_catalog name, udt_schema name, udt_name name, specific_catalog name, specific_schema name,
    specific_name name, group_name name, transform_type varchar
);

VIEW info.triggered_update_columns 13435 (
    trigger_catalog name, trigger_schema name, trigger_name name, event_object_catalog name,
    event_object_schema name, event_object_table name, event_object_column name
);

VIEW info.triggers 13440 (
    trigger_catalog name, trigger_schema name, trigger_name name, event_manipulation varchar,
    event_object_catalog name, event_object_schema name, event_object_table name, action_order int4,
    action_condition varchar, action_statement varchar, action_orientation varchar,
    action_timing varchar, action_reference_old_table name, action_reference_new_table name,
    action_reference_old_row name, action_reference_new_row name, created timestamptz
);

VIEW info.udt_privileges 13445 (
    grantor name, grantee name, udt_catalog name, udt_schema name, udt_name name,
    privilege_type varchar, is_grantable varchar
);

VIEW info.usage_privileges 13454 (
    grantor name, grantee name, object_catalog name, object_schema name, object_name name,
    object_type varchar, privilege_type varchar, is_grantable varchar
);

VIEW info.user_defined_types 13463 (
    user_defined_type_catalog name, user_defined_type_schema name, user_defined_type_name name,
    user_defined_type_category varchar, is_instantiable varchar, is_final varchar,
    ordering_form varchar, ordering_category varchar, ordering_routine_catalog name,
    ordering_routine_schema name, ordering_routine_name name, reference_type varchar,
    data_type varchar, character_maximum_length int4, character_octet_length int4,
    character_set_catalog name, character_set_schema name, character_set_name name,
    collation_catalog name, collation_schema name, collation_name name, numeric_precision int4,
    numeric_precision_radix int4, numeric_scale int4, datetime_precision int4,
    interval_type varchar, interval_precision int4, source_dtd_identifier name,
    ref_dtd_identifier name
);

VIEW info.user_mapping_options 13550 (
    authorization_identifier name, foreign_server_catalog name, foreign_server_name name,
    option_name name, option_value varchar
);

VIEW info.user_mappings 13555 (
    authorization_identifier name, foreign_server_catalog name, foreign_server_name name
);

VIEW info.view_column_usage 13468 (
    view_catalog name, view_schema name, view_name name, table_catalog name, table_schema name,
    table_name name, column_name name
);

VIEW info.view_routine_usage 13473 (
    table_catalog name, table_schema name, table_name name, specific_catalog name,
    specific_schema name, specific_name name
);

VIEW info.view_table_usage 13478 (
    view_catalog name, view_schema name, view_name name, table_catalog name, table_schema name,
    table_name name
);
