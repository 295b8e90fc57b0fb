package sqltext

import "strings"

// ScanInMode splits SQL that was written under an sql_mode, with what its
// executable comments hold. The statement's text is a translation into the
// default mode, without comments: it is for reading, not for sending.
func ScanInMode(sql, mode string) *Statement {
	ansi, plain := strings.Contains(mode, "ANSI_QUOTES"), strings.Contains(mode, "NO_BACKSLASH_ESCAPES")
	var text strings.Builder
	executable, lastClose := false, strings.LastIndex(sql, "*/")
	for at, end := 0, 0; at < len(sql); at = end {
		rest, piece := sql[at:], " "
		switch c := rest[0]; {
		case c == '`', c == '"' && ansi:
			end = quoteEnd(sql, at, false)
			piece = Quote(strings.ReplaceAll(sql[at+1:max(at+1, end-1)], rest[:1]+rest[:1], rest[:1]))
		case c == '"', c == '\'':
			end = quoteEnd(sql, at, !plain)
			if piece = sql[at:end]; plain {
				piece = strings.ReplaceAll(piece, `\`, `\\`)
			}
		case strings.HasPrefix(rest, "/*!"), strings.HasPrefix(rest, "/*M!"):
			end, executable = len(sql)-len(strings.TrimLeft(rest[strings.IndexByte(rest, '!')+1:], "0123456789")), true
		case executable && strings.HasPrefix(rest, "*/"):
			end, executable = at+2, false
		default:
			if end = commentEnd(sql, at, lastClose); end == at {
				end, piece = at+1, rest[:1]
			}
		}
		text.WriteString(piece)
	}
	return Scan(text.String(), Names{})
}
