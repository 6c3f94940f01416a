//! Words that can stand before a parenthesis, apart from functions that touch session state.

/// Keywords and harmless functions that no stored function can be called by without quotes.
pub const RESERVED: &str = "\
    all and as between bigint binary blob both by case char character check convert current_date
    current_time current_timestamp dec decimal default distinct distinctrow div double else elseif
    except exists float for from group having high_priority if in index insert int integer
    intersect interval into join key leading left like limit localtime localtimestamp match
    mediumint mod not numeric on or over partition precision real regexp repeat replace return
    right rlike row_number select set smallint sql_big_result sql_calc_found_rows sql_small_result
    straight_join then tinyint to trailing union using utc_date utc_time utc_timestamp values
    varbinary varchar varying when where while xor";

/// Keywords and types that some server also accepts as the name of a stored function.
pub const SYNTAX: &str = "\
    against any bit columns cube datetime enum escape lateral nchar nvarchar of offset qualify
    returning rollup row some sql_buffer_result sql_cache sql_no_cache text value vector";

/// Functions whose result is as good from a replica, and that leave nothing behind.
pub const HARMLESS: &str = "\
    abs acos adddate addtime aes_decrypt aes_encrypt ascii asin atan atan2 avg bin bit_and
    bit_count bit_length bit_or bit_xor cast ceil ceiling char_length character_length charset
    coalesce coercibility collation compress concat concat_ws conv convert_tz cos cot count crc32
    cume_dist curdate curtime date date_add date_format date_sub datediff day dayname dayofmonth
    dayofweek dayofyear degrees dense_rank elt exp export_set extract extractvalue field
    find_in_set first_value floor format from_base64 from_days from_unixtime geometrycollection
    get_format greatest group_concat hex hour ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa
    instr is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 isnull json_array json_array_append
    json_array_insert json_arrayagg json_contains json_contains_path json_depth json_extract
    json_insert json_keys json_length json_merge json_merge_patch json_merge_preserve json_object
    json_objectagg json_overlaps json_pretty json_quote json_remove json_replace json_search
    json_set json_table json_type json_unquote json_valid json_value lag last_day last_value lcase
    lead least length linestring ln locate log log10 log2 lower lpad ltrim make_set makedate
    maketime max mbrcontains mbrdisjoint mbrequals mbrintersects mbroverlaps mbrtouches mbrwithin
    md5 microsecond mid min minute month monthname multilinestring multipoint multipolygon
    name_const now nth_value ntile nullif oct octet_length ord percent_rank period_add period_diff
    pi point polygon position pow power quarter quote radians rand random_bytes rank regexp_instr
    regexp_replace regexp_substr reverse round rpad rtrim sec_to_time second sha sha1 sha2 sign
    sin soundex space sqrt st_area st_asbinary st_asgeojson st_astext st_aswkb st_aswkt st_buffer
    st_centroid st_contains st_convexhull st_crosses st_difference st_dimension st_disjoint
    st_distance st_distance_sphere st_endpoint st_envelope st_equals st_exteriorring
    st_geomcollfromtext st_geomcollfromwkb st_geometrycollectionfromtext
    st_geometrycollectionfromwkb st_geometryfromtext st_geometryfromwkb st_geometryn
    st_geometrytype st_geomfromgeojson st_geomfromtext st_geomfromwkb st_interiorringn
    st_intersection st_intersects st_isclosed st_isempty st_issimple st_length st_linefromtext
    st_linefromwkb st_linestringfromtext st_linestringfromwkb st_mlinefromtext st_mlinefromwkb
    st_mpointfromtext st_mpointfromwkb st_mpolyfromtext st_mpolyfromwkb st_multilinestringfromtext
    st_multilinestringfromwkb st_multipointfromtext st_multipointfromwkb st_multipolygonfromtext
    st_multipolygonfromwkb st_numgeometries st_numinteriorrings st_numpoints st_overlaps
    st_pointfromtext st_pointfromwkb st_pointn st_polyfromtext st_polyfromwkb st_polygonfromtext
    st_polygonfromwkb st_srid st_startpoint st_symdifference st_touches st_union st_within st_x
    st_y std stddev stddev_pop stddev_samp str_to_date strcmp subdate substr substring
    substring_index subtime sum sysdate tan time time_format time_to_sec timediff timestamp
    timestampadd timestampdiff to_base64 to_days to_seconds trim truncate ucase uncompress
    uncompressed_length unhex unix_timestamp updatexml upper uuid var_pop var_samp variance week
    weekday weekofyear weight_string year yearweek";

pub const HARMLESS_ON_MYSQL: &str = "\
    any_value bin_to_uuid format_bytes format_pico_time from_vector geomcollection grouping
    gtid_subset gtid_subtract is_uuid json_schema_valid json_schema_validation_report
    json_storage_free json_storage_size mbrcoveredby mbrcovers regexp_like st_buffer_strategy
    st_collect st_frechetdistance st_geohash st_hausdorffdistance st_isvalid st_latfromgeohash
    st_latitude st_lineinterpolatepoint st_lineinterpolatepoints st_longfromgeohash st_longitude
    st_makeenvelope st_numinteriorring st_pointatdistance st_pointfromgeohash st_simplify
    st_swapxy st_transform st_validate string_to_vector to_vector uuid_to_bin vector_dim
    vector_to_string";

pub const HARMLESS_ON_MARIADB: &str = "\
    add_months area asbinary astext aswkb aswkt boundary buffer centroid chr column_add
    column_check column_create column_delete column_exists column_get column_json column_list
    concat_operator_oracle contains convexhull crc32c crosses decode decode_oracle dimension
    disjoint encode endpoint envelope equals exteriorring geomcollfromtext geomcollfromwkb
    geometrycollectionfromtext geometrycollectionfromwkb geometryfromtext geometryfromwkb
    geometryn geometrytype geomfromtext geomfromwkb glength interiorringn intersects isclosed
    isempty isring issimple json_compact json_detailed json_equals json_exists json_loose
    json_normalize json_query lengthb linefromtext linefromwkb linestringfromtext
    linestringfromwkb lpad_oracle ltrim_oracle mbrequal median mlinefromtext mlinefromwkb
    mpointfromtext mpointfromwkb mpolyfromtext mpolyfromwkb multilinestringfromtext
    multilinestringfromwkb multipointfromtext multipointfromwkb multipolygonfromtext
    multipolygonfromwkb natural_sort_key numgeometries numinteriorrings numpoints nvl nvl2
    overlaps percentile_cont percentile_disc pointfromtext pointfromwkb pointn pointonsurface
    polyfromtext polyfromwkb polygonfromtext polygonfromwkb replace_oracle rownum rpad_oracle
    rtrim_oracle sformat srid st_boundary st_isring st_pointonsurface st_relate startpoint
    substr_oracle sys_guid to_char touches trim_oracle within x y";

/// Functions that ask about, wait for or keep busy the server or session that runs them.
pub const LOCAL: &str = "\
    analyse benchmark current_role current_user database is_free_lock is_used_lock load_file
    master_pos_wait schema session_user sleep system_user user uuid_short version";

pub const LOCAL_ON_MYSQL: &str = "\
    icu_version ps_thread_id roles_graphml source_pos_wait statement_digest statement_digest_text
    validate_password_strength wait_for_executed_gtid_set wait_until_sql_thread_after_gtids";

pub const LOCAL_ON_MARIADB: &str = "\
    binlog_gtid_pos decode_histogram des_decrypt des_encrypt encrypt master_gtid_wait old_password
    password wsrep_last_seen_gtid wsrep_last_written_gtid wsrep_sync_wait_upto_gtid";

/// With `RESERVED`, the words that give a query its structure.
pub const GRAMMAR: &str = "\
    against asc boolean cast collate columns cross current date day desc end escape expansion
    extract false following force hour ignore inner is json_table language lateral member
    microsecond minute mode month natural null of offset order outer path position preceding
    quarter query range recursive rollup row rows second separator signed substr substring time
    timestamp trim true unbounded unsigned use week window with year";

/// The few functions that drivers use as they connect, whose arguments decide their result.
pub const PURE: &str = "\
    cast coalesce concat concat_ws convert convert_tz find_in_set greatest if ifnull instr isnull
    lcase least left length locate lower ltrim nullif replace right rtrim substr substring
    substring_index trim ucase upper";

pub const NONDETERMINISTIC: &str = "\
    found_rows get_lock rand random_bytes release_all_locks release_lock row_count sys_guid sysdate
    uuid uuid_v4 uuid_v7";
