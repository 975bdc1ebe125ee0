package table

import (
	"slices"
	"strings"
	"unicode"
)

const lineWidth = 79

// Wrap folds a line of a long form as LSF does, so that taking out each line end
// and the indent after it restores the line. Unlike LSF it never splits a
// keyword, nor a clause such as "Project <x>" that fits on a line.
func Wrap(line string, indent int) string {
	if len(line) <= lineWidth {
		return line
	}
	var out strings.Builder
	chars, inValue := []rune(line), false
	for room := lineWidth; len(chars) > room; room = lineWidth - indent {
		var clauseStart, wordStart int
		for i, r := range chars[:room] {
			inValue = r == '<' || inValue && r != '>'
			if !inWord(r) {
				wordStart = i + 1
			}
			if i > 0 && r == ' ' && !inValue && chars[i-1] == ',' {
				clauseStart = i + 1
			}
		}
		end := room
		if clauseStart > 0 && fitsLine(chars[clauseStart:], lineWidth-indent) {
			end, inValue = clauseStart, false
		} else if !inValue && wordStart > 0 && inWord(chars[room]) {
			end = wordStart
		}
		out.WriteString(string(chars[:end]) + "\n" + strings.Repeat(" ", indent))
		chars = chars[end:]
	}
	return out.String() + string(chars)
}

// fitsLine reports whether the clause that starts the text ends within a line.
func fitsLine(chars []rune, room int) bool {
	return len(chars) <= room || slices.Contains(chars[:room-1], '>')
}

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
