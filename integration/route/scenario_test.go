package route_test

import (
	"cmp"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/topology"
)

// A scenario is one type of key column, with values that lie close together
// around the places where conversions go wrong.
type scenario struct {
	name, column string
	rule         topology.Rule
	shards       int
	// rows are SQL literals to store; those that the column rejects are left out.
	rows []string
	// constant returns SQL for a value near a row, and its arguments.
	constant func(*rand.Rand) (string, []driver.Value)
	// zone is the session's time_zone.
	zone string
	// only is "MySQL" or "MariaDB" for a column that the other lacks.
	only string
}

func pick[T any](rng *rand.Rand, among ...T) T { return among[rng.IntN(len(among))] }

func quoted(s string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`, "\x00", `\0`).Replace(s) + "'"
}

func argument(v driver.Value) (string, []driver.Value) { return "?", []driver.Value{v} }

func anyString(rng *rand.Rand, s string) (string, []driver.Value) {
	switch rng.IntN(4) {
	case 0:
		return argument(s)
	case 1:
		return argument([]byte(s))
	}
	return quoted(s), nil
}

func integerScenario(column string, r topology.Rule, shards int, centres ...string) scenario {
	var numbers []*big.Int
	s := scenario{name: column + " by " + r.Kind, column: column, rule: r, shards: shards}
	for _, centre := range append(centres, "0", "7") {
		for step := range int64(7) {
			n, _ := new(big.Int).SetString(centre, 10)
			numbers = append(numbers, n.Add(n, big.NewInt(step-3)))
			s.rows = append(s.rows, n.String())
		}
	}
	s.constant = func(rng *rand.Rand) (string, []driver.Value) { return integerConstant(rng, pick(rng, numbers...)) }
	return s
}

func integerConstant(rng *rand.Rand, n *big.Int) (string, []driver.Value) {
	digits := n.String()
	f, _ := n.Float64()
	fraction := pick(rng, ".0", ".", ".4", ".5", ".6", ".000000000000000000001", ".99999999999999999999")
	switch form := rng.IntN(16); {
	case form < 2 && n.IsInt64():
		return argument(n.Int64())
	case form < 3 && n.IsUint64():
		return argument(n.Uint64())
	case form < 5:
		return digits, nil
	case form < 8:
		return anyString(rng, digits)
	case form < 10:
		return anyString(rng, pick(rng, "", "", " ", "+", "0", "\t", "\n", "x", "-", ".")+digits+
			pick(rng, "", fraction, "abc", " ", "e", "e0", "e1", "0e-1", "e+", "e1x", " 1", ",5", ".5.5", "e400", "\x00", "é"))
	case form < 11:
		return digits + fraction, nil
	case form < 12:
		return argument(f + pick(rng, 0, 0, 0.4, 0.5, -0.5, 1e30))
	case form < 13:
		return digits + pick(rng, "e0", ".5e0", "0e-1", "e30"), nil
	case form < 14 && n.Sign() >= 0:
		return fmt.Sprintf(pick(rng, "0x%x", "x'%018x'", "b'%b'", "-0x%x", "_binary'%d'"), n), nil
	case form < 15 && n.IsInt64():
		return "-?", []driver.Value{pick[driver.Value](rng, -n.Int64(), -f, strconv.FormatInt(-n.Int64(), 10))}
	}
	if rng.IntN(2) == 0 {
		return argument(pick[driver.Value](rng, nil, true, false, math.MaxFloat64, time.Date(7, 1, 1, 0, 0, 0, 0, time.UTC)))
	}
	return pick(rng, "NULL", "TRUE", "FALSE", "''", "'abc'", "n", "1 + 6", "DATE '2024-01-01'"), nil
}

func timeScenario(column, zone string, r topology.Rule, shards int, centres ...string) scenario {
	var times []time.Time
	s := scenario{name: column + " by " + r.Kind + " " + zone, column: column, rule: r, shards: shards, zone: zone}
	for _, centre := range centres {
		t, err := time.Parse(time.DateTime, centre)
		if err != nil {
			panic(err)
		}
		for _, step := range []time.Duration{
			-24 * time.Hour, -time.Hour, -time.Second, -600 * time.Millisecond, -500*time.Millisecond - 400, -500 * time.Millisecond,
			-time.Millisecond, -500 * time.Microsecond, -time.Microsecond, -600, -500, -1, 0, 0, 0, 400, time.Microsecond, time.Second, time.Hour,
		} {
			times = append(times, t.Add(step))
			s.rows = append(s.rows, t.Add(step).Format("'2006-01-02 15:04:05.999999'"))
		}
	}
	s.constant = func(rng *rand.Rand) (string, []driver.Value) { return timeConstant(rng, pick(rng, times...)) }
	return s
}

func timeConstant(rng *rand.Rand, t time.Time) (string, []driver.Value) {
	const full = "2006-01-02 15:04:05.999999999"
	switch rng.IntN(10) {
	case 0, 1, 2:
		return argument(t.In(time.FixedZone("", 3*3600)))
	case 3, 4, 5:
		return anyString(rng, t.Format(pick(rng, full, full, time.DateTime, time.DateOnly, "2006-01-02 15:04", "2006-01-02T15:04:05.999")))
	case 6:
		return t.Format(pick(rng, "DATE '2006-01-02'", "TIMESTAMP '2006-01-02 15:04:05.999999'", "TIMESTAMP '"+full+"'")), nil
	case 7:
		return anyString(rng, t.Format(pick(rng, "06-1-2", "20060102", "2006/01/02", "2006-01-02 15:04:05-07:00", time.RFC3339, "2006-01-02 15", "2006-01-00", "2006-02-30")))
	case 8:
		return t.Format(pick(rng, "20060102", "20060102150405", "20060102150405.5")), nil
	}
	if rng.IntN(2) == 0 {
		return argument(pick[driver.Value](rng, nil, time.Time{}, int64(0)))
	}
	return pick(rng, "NULL", "'0000-00-00'", "'0001-01-01'", "'1969-12-31'", "'2040-01-01'", "'9999-12-31 23:59:59.9999999'", "NOW()"), nil
}

func textScenario(column, fold, only string, words ...string) scenario {
	s := scenario{name: column + " " + fold, column: column, rule: topology.Rule{Kind: topology.Mod, Hash: "crc32", Fold: fold}, shards: 61, only: only}
	for _, word := range words {
		s.rows = append(s.rows, quoted(word))
	}
	s.constant = func(rng *rand.Rand) (string, []driver.Value) {
		word := pick(rng, words...)
		switch rng.IntN(12) {
		case 0:
			return fmt.Sprintf(pick(rng, "x'%x'", "_binary x'%x'", "0x%x", "UNHEX('%x')"), cmp.Or(word, " ")), nil
		case 1:
			return pick(rng, "0", "7", "-7", "7.0", "NULL", "n", "_binary"+quoted(word), "N"+quoted(word), quoted(word)+" COLLATE utf8mb4_general_ci"), nil
		case 2:
			return argument(pick[driver.Value](rng, nil, int64(7), 7.0, true, "\xff"))
		case 3:
			return pick(rng, "UUID_TO_BIN(?)", "UUID_TO_BIN(?, 1)", "UUID_TO_BIN(?, 0)"), []driver.Value{word}
		}
		return anyString(rng, word)
	}
	return s
}

func scenarios() []scenario {
	var (
		mod    = topology.Rule{Kind: topology.Mod}
		months = topology.Rule{Kind: topology.Month, From: "2023-12"}
		days   = topology.Rule{Kind: topology.Day, From: "2024-01-01", Cycle: true, Zone: "Asia/Shanghai"}
		bigs   = []string{"9007199254740992", "-9007199254740992", "1234567890123456789", "9223372036854775807", "-9223372036854775808", "18446744073709551615"}
		ranges = topology.Rule{Kind: topology.Range, Bounds: []string{
			"-9223372036854775807", "-9007199254740992", "-1", "0", "1", "7", "8", "9007199254740992", "9007199254740993",
			"1234567890123456789", "9223372036854775807", "9223372036854775808", "18446744073709551615",
		}}
		edges = []string{"2024-01-01 00:00:00", "2024-02-01 00:00:00", "2024-03-01 00:00:00"}
		words = []string{"a", "A", "a ", "a  ", "a\t", "a\x00", " a", "á", "Á", "ss", "ß", "", " ", "7", "07", "7.0", "７", "-7", "1", "a-b", "ab", "a_b", `a\%`, "it's", "?", "😀", "😁", "\xc3\x83\xc2\xa1", "seven77", "seven777"}
		uuids = []string{
			"6ccd780c-baba-1026-9564-5b8c656024db", "6CCD780C-BABA-1026-9564-5B8C656024DB", "6ccd780cbaba102695645b8c656024db", "6ccd780c-baba-1026-9564-5b8c656024db ",
			"{6ccd780c-baba-1026-9564-5b8c656024db}", "6ccd-780cbaba102695645b8c656024db", "0190163d-8694-739b-aea5-966c26f8ad91", "sixteen bytes!!!", "short",
		}
	)
	binaryUUIDs := textScenario("BINARY(16)", "", "", uuids...)
	for _, id := range []string{"6ccd780cbaba102695645b8c656024db", "1026baba6ccd780c95645b8c656024db"} {
		raw, _ := hex.DecodeString(id)
		binaryUUIDs.rows = append(binaryUUIDs.rows, fmt.Sprintf("x'%x'", raw))
	}
	return []scenario{
		integerScenario("BIGINT", mod, 61, bigs...),
		integerScenario("BIGINT", ranges, 14, bigs...),
		integerScenario("BIGINT UNSIGNED", mod, 61, bigs...),
		integerScenario("BIGINT UNSIGNED", ranges, 14, bigs...),
		integerScenario("INT", mod, 61, "2147483647", "-2147483648"),
		integerScenario("TINYINT UNSIGNED", mod, 61, "255"),
		integerScenario("DECIMAL(19,0)", mod, 61, bigs[:4]...),
		integerScenario("DECIMAL(19,0)", ranges, 14, bigs[:4]...),
		integerScenario("INT UNSIGNED", topology.Rule{Kind: topology.Day, From: "1970-01-01", Unit: "seconds", Cycle: true}, 7, "86400", "4294967295"),
		timeScenario("DATE", "", days, 61, edges...),
		timeScenario("DATETIME", "", months, 4, edges...),
		timeScenario("DATETIME(3)", "", days, 61, edges...),
		timeScenario("DATETIME(6)", "", topology.Rule{Kind: topology.Range, Bounds: edges}, 4, edges...),
		timeScenario("TIMESTAMP NULL", "+08:00", days, 61, edges...),
		timeScenario("TIMESTAMP(3) NULL", "-05:30", months, 4, "2023-12-31 18:30:00", "2024-01-31 18:30:00"),
		textScenario("VARBINARY(7)", "", "", words...),
		textScenario("BINARY(3)", "", "", words...),
		textScenario("CHAR(7) COLLATE utf8mb4_bin", "", "", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_bin", "trim", "", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb3_bin", "trim", "", words...),
		textScenario("VARCHAR(7) COLLATE latin1_bin", "trim", "", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_0900_bin", "", "MySQL", words...),
		textScenario("CHAR(7) COLLATE utf8mb4_0900_bin", "", "MySQL", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_nopad_bin", "", "MariaDB", words...),
		textScenario("CHAR(7) COLLATE utf8mb4_nopad_bin", "", "MariaDB", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_general_ci", "lower", "", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_unicode_ci", "upper", "", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_0900_ai_ci", "lower", "MySQL", words...),
		textScenario("VARCHAR(7) COLLATE utf8mb4_uca1400_ai_ci", "lower", "MariaDB", words...),
		textScenario("UUID", "", "MariaDB", uuids...),
		binaryUUIDs,
	}
}
