//! The system variables that Sluice knows. Setting any other keeps a session on its connection.

mod classification;
mod names;

pub use classification::{VariableClass, classify_variable};

/// Session variables that can change a result. Every connection is given the session's value,
/// whatever its own server's default is. They are assigned in this order.
pub const MATCHED: &[&str] = &[
    "autocommit",
    "character_set_results",
    "character_set_client",
    "collation_connection",
    "collation_server",
    "sql_mode",
    "old_mode",
    "time_zone",
    "transaction_isolation",
    "transaction_read_only",
    "tx_isolation",
    "tx_read_only",
    "auto_increment_increment",
    "auto_increment_offset",
    "block_encryption_mode",
    "cte_max_recursion_depth",
    "default_regex_flags",
    "default_week_format",
    "div_precision_increment",
    "foreign_key_checks",
    "group_concat_max_len",
    "lc_messages",
    "lc_time_names",
    "max_join_size",
    "sql_big_selects",
    "max_recursive_iterations",
    "max_sort_length",
    "sql_auto_is_null",
    "sql_notes",
    "sql_safe_updates",
    "sql_select_limit",
    "standard_compliant_cte",
    "unique_checks",
    "windowing_use_high_precision",
    "lock_wait_timeout",
    "max_execution_time",
    "max_statement_time",
    "net_read_timeout",
    "net_write_timeout",
    "wait_timeout",
    "max_points_in_geometry",
    "note_verbosity",
    "range_optimizer_max_mem_size",
    "sql_buffer_result",
];

/// Session variables that do not change the result of a safe read. A session keeps its values on
/// the primary, and a replica keeps its own defaults until the session assigns other values.
pub const TUNING: &[&str] = &[
    "big_tables",
    "check_constraint_checks",
    "completion_type",
    "default_storage_engine",
    "default_tmp_storage_engine",
    "eq_range_index_dive_limit",
    "explain_format",
    "explain_json_format_version",
    "explicit_defaults_for_timestamp",
    "information_schema_stats_expiry",
    "innodb_lock_wait_timeout",
    "innodb_snapshot_isolation",
    "innodb_table_locks",
    "interactive_timeout",
    "join_buffer_size",
    "long_query_time",
    "max_heap_table_size",
    "max_sp_recursion_depth",
    "optimizer_prune_level",
    "optimizer_search_depth",
    "read_buffer_size",
    "read_rnd_buffer_size",
    "restrict_fk_on_non_standard_key",
    "session_track_gtids",
    "session_track_schema",
    "session_track_state_change",
    "session_track_transaction_info",
    "sort_buffer_size",
    "sql_if_exists",
    "sql_quote_show_create",
    "sql_warnings",
    "system_versioning_alter_history",
    "tmp_table_size",
    "updatable_views_with_limit",
];

/// Like [`TUNING`], but a session follows each server's current default until it assigns a value,
/// because the assignment needs a privilege or the valid values depend on the server version.
pub const CARRIED_IF_ASSIGNED: &[&str] = &[
    "bulk_insert_buffer_size",
    "character_set_filesystem",
    "innodb_strict_mode",
    "max_error_count",
    "optimizer_switch",
    "session_track_system_variables",
];

/// Variables that drivers read as they connect. A session does not assign them, and the monitor
/// notices when one of them changes.
pub const STEADY: &[&str] = &[
    "init_connect",
    "license",
    "lower_case_table_names",
    "max_allowed_packet",
    "net_buffer_length",
    "performance_schema",
    "query_cache_size",
    "query_cache_type",
    "require_secure_transport",
    "system_time_zone",
    "version",
    "version_comment",
];

/// Assigning one of these assigns the matching `collation_` variable, which is the one that moves.
const IMPLIED: &[&str] = &["character_set_connection", "character_set_server"];

/// A session carries the default of these, but stays on its connection once it assigns one:
/// a `COMMIT` can then close the connection, or a state change can wait there for the next reply.
const PINNED_IF_ASSIGNED: &[&str] = &["completion_type", "session_track_transaction_info"];

/// The variables that move with a session, in the order of their slots.
pub fn movable() -> impl Iterator<Item = &'static str> {
    MATCHED.iter().chain(TUNING).chain(CARRIED_IF_ASSIGNED).copied()
}

/// Whether a session that assigns `name` can still move between connections.
pub fn is_movable(name: &[u8]) -> bool {
    movable()
        .filter(|known| !PINNED_IF_ASSIGNED.contains(known))
        .chain(IMPLIED.iter().copied())
        .any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether `@@name` is the same for all sessions with equal settings, until the monitor sees a change.
pub fn is_steady(name: &[u8]) -> bool {
    is_movable(name) || STEADY.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}
