package table

import (
	"strings"
	"unicode"
)

const (
	lineWidth = 79
	indent    = 21
)

// Wrap folds a line of a long form as LSF does, so that taking out each line end
// and the indent after it restores the line. Unlike LSF it splits only what
// stands in angle brackets, and never a keyword that a script may look for.
func Wrap(line string) string {
	var out strings.Builder
	chars, depth := []rune(line), 0
	for room := lineWidth; len(chars) > room; room = lineWidth - indent {
		end, wordStart, inside := room, 0, depth
		for i, r := range chars[:room] {
			if inside = nest(inside, r); !inWord(r) {
				wordStart = i + 1
			}
		}
		if inside == 0 && wordStart > 0 && inWord(chars[room]) {
			end = wordStart
		}
		depth = inside
		out.WriteString(string(chars[:end]) + "\n" + strings.Repeat(" ", indent))
		chars = chars[end:]
	}
	return out.String() + string(chars)
}

func nest(depth int, r rune) int {
	switch r {
	case '<':
		return 1
	case '>':
		return 0
	}
	return depth
}

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
