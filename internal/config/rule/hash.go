package rule

import (
	"crypto/cipher"
	"crypto/des" //nolint:gosec // Vitess scrambles keys with DES; nothing is kept secret.
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/cespare/xxhash/v2"
)

// A hash turns a key into a number. A nil function means that it cannot take
// such keys.
type hash struct {
	ofInt  func(Int) Int
	ofText func(string) Int
	// bits is the width of the number, where all values are equally likely.
	bits int
}

const (
	dbleString = "dble-string"
	// digits reads text as a number of any length, which Chooser does itself.
	digits = "digits"
)

var hashes = map[string]hash{
	"crc32":         textHash(checksum, 32),
	digits:          {},
	"abs":           {ofInt: Int.abs},
	"gaea":          {ofInt: func(n Int) Int { return Unsigned(n.lo) }, ofText: gaeaText},
	"gorm":          {ofInt: func(n Int) Int { return n }, ofText: gormText},
	"java-int":      {ofInt: func(n Int) Int { return javaAbs(int32(n.lo)) }},
	"java-long":     {ofInt: func(n Int) Int { return javaAbs(int32(n.lo ^ n.lo>>32)) }},
	"java-string":   textHash(func(s string) Int { return javaAbs(int32(times31(units(s)))) }, 0),
	dbleString:      slicedHash(0, 8),
	"vitess-hash":   {ofInt: vitessHash, bits: 64},
	"vitess-xxhash": textHash(func(s string) Int { return Unsigned(bits.ReverseBytes64(xxhash.Sum64String(s))) }, 64),
}

// textHash hashes an integer key by its decimal digits.
func textHash(ofText func(string) Int, width int) hash {
	return hash{ofInt: func(n Int) Int { return ofText(n.String()) }, ofText: ofText, bits: width}
}

func checksum(s string) Int { return Unsigned(uint64(crc32.ChecksumIEEE([]byte(s)))) }

func gaeaText(s string) Int {
	if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return Unsigned(n)
	}
	return checksum(s)
}

func gormText(s string) Int {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return Signed(n)
	}
	return checksum(s)
}

func javaAbs(code int32) Int { return Signed(int64(code)).abs() }

func units(s string) []uint16 { return utf16.Encode([]rune(s)) }

func times31(units []uint16) int64 {
	var sum int64
	for _, unit := range units {
		sum = 31*sum + int64(unit)
	}
	return sum
}

// slicedHash counts a negative start, and an end that is not positive, from
// the end of the key.
func slicedHash(start, end int) hash {
	return textHash(func(s string) Int {
		all := units(s)
		first, last := start, end
		if first < 0 {
			first += len(all)
		}
		if last <= 0 {
			last += len(all)
		}
		first, last = max(first, 0), min(last, len(all))
		if first >= last {
			return Int{}
		}
		return Signed(times31(all[first:last]))
	}, 0)
}

// parseSlice reads "start:end", where either may be left out.
func parseSlice(text string) (start, end int, ok bool) {
	before, after, found := strings.Cut(text, ":")
	var ends [2]int
	for i, part := range []string{before, after} {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		n, err := strconv.ParseInt(part, 10, 32)
		if err != nil {
			return 0, 0, false
		}
		ends[i] = int(n)
	}
	return ends[0], ends[1], found
}

var zeroKeyDES = sync.OnceValue(func() cipher.Block {
	block, err := des.NewCipher(make([]byte, des.BlockSize)) //nolint:gosec // See the import.
	if err != nil {
		panic(err) // The key has the right size.
	}
	return block
})

func vitessHash(n Int) Int {
	block := binary.BigEndian.AppendUint64(nil, n.lo)
	zeroKeyDES().Encrypt(block, block)
	return Unsigned(binary.BigEndian.Uint64(block))
}
