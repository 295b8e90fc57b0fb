package backend

import (
	"database/sql/driver"
	"encoding/json"
	"time"
)

// kind is a class of arguments to which MySQL gives one type. It goes by the
// value as well as by the type sent: text may be read as an integer, a decimal or
// a float, and a number or a text as a date, or as a date with a time of day.
type kind uint64

const (
	nullKind kind = 1 << iota
	signedKind
	unsignedKind
	floatKind
	boolKind
	timeKind
	textKind

	// The rest qualify those.
	negative
	beyondDates // too many digits for a date and time
	beyondIntegers
	timeOfDay
	fraction
	exponent
	dashes
	colons
	spaces
	letters
)

const (
	dateDigits     = 8
	dateTimeDigits = 14
	integerDigits  = 18
	longestNumber  = 96
)

func hashKinds(args []driver.Value, zone *time.Location) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211 // FNV-1a
	hash := uint64(offset)
	for _, arg := range args {
		hash = (hash ^ uint64(kindOf(arg, zone))) * prime
	}
	return hash
}

func kindOf(arg driver.Value, zone *time.Location) kind {
	switch v := arg.(type) {
	case int64:
		if v < 0 {
			return signedKind | negative
		}
		return signedKind | formOfNumber(uint64(v))
	case uint64:
		return unsignedKind | formOfNumber(v)
	case float64:
		return floatKind
	case bool:
		return boolKind
	case time.Time:
		if hour, minute, second := v.In(zone).Clock(); !v.IsZero() && hour+minute+second+v.Nanosecond() > 0 {
			return timeKind | timeOfDay
		}
		return timeKind
	case string:
		return textKind | formOfText(v)
	case []byte:
		if v != nil {
			return textKind | formOfText(v)
		}
	case json.RawMessage:
		if v != nil {
			return textKind | formOfText(v)
		}
	}
	return nullKind
}

// formOfNumber reads a number as YYYYMMDDhhmmss.
func formOfNumber(n uint64) kind {
	switch {
	case n >= 1e14:
		return beyondDates
	case n >= 1e8 && n%1e6 != 0:
		return timeOfDay
	}
	return 0
}

func formOfText[T ~string | ~[]byte](text T) kind {
	if len(text) == 0 || len(text) > longestNumber {
		return letters
	}
	var form kind
	digits := 0
	for i := range len(text) {
		switch b := text[i]; {
		case '0' <= b && b <= '9':
			if digits++; digits > dateDigits && b != '0' {
				form |= timeOfDay
			}
		case b == '.':
			form |= fraction
		case b == '-' && i == 0:
			form |= negative
		case b == '-', b == '/':
			form |= dashes
		case b == ':':
			form |= colons
		case b == ' ', b == 'T', b == 'Z':
			form |= spaces
		case b == 'e', b == 'E', b == '+':
			form |= exponent
		default:
			return letters
		}
	}
	if digits > dateTimeDigits {
		form |= beyondDates
	}
	if digits > integerDigits {
		form |= beyondIntegers
	}
	return form
}
