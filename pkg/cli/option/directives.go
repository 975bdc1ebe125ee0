package option

import (
	"fmt"
	"strings"

	"basalt/pkg/text"
)

// Directive is one #BSUB line.
type Directive struct {
	Line  int
	Words []string
}

// Directives finds the #BSUB lines anywhere in a script. Warnings name the lines
// that look like directives and, as in LSF, are not.
func Directives(script string) (directives []Directive, warnings []string, err error) {
	lines := strings.Split(script, "\n")
	for i := 0; i < len(lines); i++ {
		number := i + 1
		marker, rest := cutMarker(lines[i])
		if marker == "" {
			continue
		}
		var joined strings.Builder
		for strings.HasSuffix(rest, `\`) && i+1 < len(lines) {
			joined.WriteString(rest[:len(rest)-1] + " ")
			i++
			rest = strings.TrimSpace(lines[i])
			if again, after := cutMarker(rest); again != "" {
				rest = after
			}
		}
		rest = joined.String() + rest
		_, dashed := Undash(rest)
		switch {
		case rest == "" || rest[0] == '#' || marker != "BSUB" && !dashed:
		case marker != "BSUB":
			warnings = append(warnings, fmt.Sprintf("line %d of the script is a comment; write #BSUB in capitals to make it count", number))
		case !dashed:
			warnings = append(warnings, fmt.Sprintf("line %d of the script is a comment, as no option follows #BSUB; start one with -", number))
		default:
			words, err := text.Words(rest)
			if err != nil {
				return nil, nil, fmt.Errorf("line %d of the script: %w", number, err)
			}
			directives = append(directives, Directive{number, words})
		}
	}
	return directives, warnings, nil
}

// cutMarker returns BSUB as it was written, and what follows it.
func cutMarker(line string) (marker, rest string) {
	const size = len("BSUB")
	comment, ok := strings.CutPrefix(strings.TrimLeft(line, " \t\u00a0\u200b\ufeff"), "#")
	rest = strings.TrimLeft(comment, " \t\u00a0")
	// "# bsub -q x < job.sh" is how people note a script's use.
	if !ok || len(rest) < size || !strings.EqualFold(rest[:size], "BSUB") || rest[:size] != "BSUB" && rest != comment {
		return "", ""
	}
	return rest[:size], strings.TrimSpace(text.Straighten(rest[size:]))
}
