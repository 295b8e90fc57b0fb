package program

import "strings"

// native holds the words before a parenthesis that name no stored function on
// either kind of server. For any other word the server is asked.
var native = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(`
		against all and any as between by case columns distinct div else elseif except exists force from having ignore in index
		intersect interval is join key lateral like limit match not on or over partition regexp return rlike row set some
		straight_join then union unique until use using value values when where while xor

		bigint binary bit blob char character datetime dec decimal double enum float int integer mediumint nchar numeric nvarchar
		real smallint text tinyint varbinary varchar

		avg bit_and bit_or bit_xor count cume_dist dense_rank first_value group_concat json_arrayagg json_objectagg lag last_value
		lead max min nth_value ntile percent_rank rank row_number std stddev stddev_pop stddev_samp sum var_pop var_samp variance

		abs acos adddate addtime aes_decrypt aes_encrypt ascii asin atan atan2 bin bit_count bit_length cast ceil ceiling char_length
		character_length charset coalesce collation concat concat_ws connection_id conv convert convert_tz cos crc32 curdate
		current_date current_time current_timestamp current_user curtime database date date_add date_format date_sub datediff day
		dayname dayofmonth dayofweek dayofyear default elt exp extract field find_in_set floor format found_rows from_base64
		from_days from_unixtime get_lock greatest hex hour if ifnull inet_aton inet_ntoa insert instr isnull json_array
		json_contains json_extract json_length json_object json_remove json_set json_table json_type json_unquote json_valid
		json_value last_day last_insert_id lcase least left length ln locate log log10 log2 lower lpad ltrim makedate md5
		microsecond mid minute mod month monthname now nullif octet_length ord pi position pow power quarter quote rand
		regexp_replace release_lock repeat replace reverse right round row_count rpad rtrim sec_to_time second sha1 sha2 sign sin
		sleep space sqrt str_to_date strcmp subdate substr substring substring_index subtime sysdate tan time time_format
		time_to_sec timediff timestamp timestampadd timestampdiff to_base64 to_days trim truncate ucase unhex unix_timestamp upper
		user utc_date utc_time utc_timestamp uuid uuid_short version week weekday weight_string year yearweek`) {
		set[word] = true
	}
	return set
}()
