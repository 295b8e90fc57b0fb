package sqltext

import (
	"slices"
	"strings"
)

// Kind is the lexical class of a token.
type Kind uint8

// The kinds of token.
const (
	Word     Kind = iota + 1 // a keyword or a bare identifier
	Quoted                   // an identifier in backquotes
	String                   // text in single or double quotes
	Number                   // a run of digits; 1.5 is three tokens, and 1e3 and 0x1F are words
	Param                    // ?
	Variable                 // @name or @@name
	Punct                    // any other single byte
)

// Token is one token of a statement. Comments are not tokens.
type Token struct {
	Kind Kind
	// Start and End are byte offsets in the statement.
	Start, End int
	// Pair is the index of the matching parenthesis, or else the token's own.
	Pair int
	// params counts the placeholders before this token.
	params int
}

// lex splits the text as MySQL's lexer does under the sql_modes and character
// sets that the driver accepts. The parser's own tokenizer will not do: it
// stops at non-ASCII names and at 'user'@'host', and takes // for a comment.
func (s *Statement) lex() {
	text := s.SQL
	var open []int
	lastClose := strings.LastIndex(text, "*/")
	for at := 0; at < len(text); {
		if text[at] <= ' ' {
			at++
			continue
		}
		if end := commentEnd(text, at, lastClose); end > at {
			if strings.HasPrefix(text[at:], "/*!") || strings.HasPrefix(text[at:], "/*M!") {
				s.Executable = append(s.Executable, text[at:end])
			}
			at = end
			continue
		}
		kind, end := tokenEnd(text, at)
		index := len(s.Tokens)
		token := Token{Kind: kind, Start: at, End: end, Pair: index, params: s.Params}
		switch {
		case kind == Param:
			s.Params++
		case text[at] == '(':
			open = append(open, index)
			s.depth = max(s.depth, len(open))
		case text[at] == ')' && len(open) > 0:
			token.Pair, open = open[len(open)-1], open[:len(open)-1]
			s.Tokens[token.Pair].Pair = index
		}
		if index == cap(s.Tokens) { // a long text mostly goes on as it began
			s.Tokens = slices.Grow(s.Tokens, min(index*(len(text)-at)/(at+1), 16*index)+index/8)
		}
		s.Tokens = append(s.Tokens, token)
		at = end
	}
	s.end = len(text)
	for s.Is(len(s.Tokens)-1, ";") {
		s.end = s.Tokens[len(s.Tokens)-1].Start
		s.Tokens = s.Tokens[:len(s.Tokens)-1]
	}
}

// commentEnd returns the end of the comment that starts at at, or at. No
// comment closes after lastClose, which spares a search for each unclosed one.
func commentEnd(text string, at, lastClose int) int {
	rest := text[at:]
	switch {
	case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' ' || rest[2] == 0x7f):
		if n := strings.IndexByte(rest, '\n'); n >= 0 {
			return at + n + 1
		}
		return len(text)
	case strings.HasPrefix(rest, "/*") && lastClose >= at+2:
		return at + strings.Index(rest[2:], "*/") + 4
	}
	return at
}

func tokenEnd(text string, at int) (Kind, int) {
	switch c := text[at]; {
	case c == '?':
		return Param, at + 1
	case c == '`':
		return Quoted, quoteEnd(text, at, false)
	case c == '\'' || c == '"':
		return String, quoteEnd(text, at, true)
	case c == '@':
		end := at + 1
		for end < len(text) && (isWordByte(text[end]) || text[end] == '.' || text[end] == '@') {
			end++
		}
		if end == at+1 && end < len(text) && strings.IndexByte("`'\"", text[end]) >= 0 {
			end = quoteEnd(text, end, text[end] != '`')
		}
		return Variable, end
	case isWordByte(c):
		kind, end := Number, at
		for ; end < len(text) && isWordByte(text[end]); end++ {
			if text[end] < '0' || text[end] > '9' {
				kind = Word
			}
		}
		return kind, end
	}
	return Punct, at + 1
}

// quoteEnd returns the end of the quoted token at at, or of the text when the
// quote is never closed.
func quoteEnd(text string, at int, escapes bool) int {
	quote := text[at]
	for i := at + 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && escapes:
			i++
		case text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return len(text)
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// Is reports whether token i is one of the given keywords or punctuation
// marks, in any letter case. A word after a dot is a name, not a keyword. It
// is false for an index out of range.
func (s *Statement) Is(i int, words ...string) bool {
	if i < 0 || i >= len(s.Tokens) {
		return false
	}
	t := &s.Tokens[i]
	if t.Kind != Word && t.Kind != Punct {
		return false
	}
	text := s.SQL[t.Start:t.End]
	for _, word := range words {
		if len(word) == len(text) && strings.EqualFold(text, word) {
			return t.Kind == Punct || !s.afterQualifier(i)
		}
	}
	return false
}

func (s *Statement) afterQualifier(i int) bool {
	return i >= 2 && s.SQL[s.Tokens[i-1].Start] == '.' && s.Tokens[i-2].Kind != Number
}

// Name returns the identifier that token i spells, without quotes, or "" when
// it is no identifier or out of range.
func (s *Statement) Name(i int) string {
	if i < 0 || i >= len(s.Tokens) {
		return ""
	}
	t := &s.Tokens[i]
	switch text := s.SQL[t.Start:t.End]; {
	case t.Kind == Word:
		return text
	case t.Kind == Quoted && len(text) >= 2:
		return strings.ReplaceAll(text[1:len(text)-1], "``", "`")
	}
	return ""
}

// Quote returns name as an identifier in backquotes.
func Quote(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
