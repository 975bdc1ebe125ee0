package text

import (
	"errors"
	"strings"
)

// Words splits a line as a shell would, but expands nothing. Quotes group, and
// a word that starts with # ends the line.
func Words(line string) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool
		quote  byte
	)
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(line) && strings.IndexByte("\"\\$`", line[i+1]) >= 0:
			i++
			word, inWord = append(word, line[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote, inWord = c, true
		case c == '#' && !inWord:
			return words, nil
		case c != ' ' && c != '\t' && c != '\r':
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), word[:0], false
		}
	}
	if quote != 0 {
		return nil, errors.New("the quote " + string(quote) + " is never closed; add its partner")
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}

// SplitList splits at the commas that stand in no quotes, and trims each item.
func SplitList(list string) (items []string) {
	var quote rune
	from := 0
	for i, r := range list + "," {
		switch {
		case r == ',' && (quote == 0 || i == len(list)):
			if item := strings.TrimSpace(list[from:i]); item != "" {
				items = append(items, item)
			}
			from = i + 1
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		}
	}
	return items
}

// Quote writes s as one word that both a shell and Words read back unchanged.
func Quote(s string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-./:=,@%+", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'"
}

// Unquote takes off quotes that stand round a whole value.
func Unquote(value string) string {
	if len(value) > 1 && (value[0] == '"' || value[0] == '\'') && strings.IndexByte(value[1:], value[0]) == len(value)-2 {
		return value[1 : len(value)-1]
	}
	return value
}
