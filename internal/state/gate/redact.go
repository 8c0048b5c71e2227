package gate

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	redacted = "[redacted]"
	// valueSeparators split a value into the parts that a server may repeat alone: each tenant of a|b, the
	// credentials after a scheme, and what lies between characters that it would escape.
	valueSeparators = "|,; \t\"\\&<>"
	// minDistinctLength is the length from which a part is unlikely to occur inside another word by chance.
	minDistinctLength = 4
)

// redactor removes a Secret's values from text that a server wrote. Servers repeat headers in error messages,
// and Mimir puts the tenant in a label.
type redactor struct {
	// parts has the longest first, so that one which contains another is removed whole.
	parts []string
}

func newRedactor(values []string) redactor {
	var parts []string
	for _, value := range values {
		parts = append(parts, strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(valueSeparators, r) })...)
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return redactor{parts: parts}
}

func (r redactor) redact(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); {
		if length := r.partAt(text, i); length > 0 {
			out.WriteString(redacted)
			i += length
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

// partAt gives the length of the part that begins at that index, or zero. A short part, such as the tenant 1,
// counts only as a word of its own.
func (r redactor) partAt(text string, index int) int {
	for _, part := range r.parts {
		rest, found := strings.CutPrefix(text[index:], part)
		if !found {
			continue
		}
		before, _ := utf8.DecodeLastRuneInString(text[:index])
		after, _ := utf8.DecodeRuneInString(rest)
		if len(part) >= minDistinctLength || (!isAlphanumeric(before) && !isAlphanumeric(after)) {
			return len(part)
		}
	}
	return 0
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
