package lsf

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/text"
)

// shellLine joins a command's words for sh. A first word that names no file
// may be a line already. Any other that was plainly quoted stays one word, while globs, variables
// and quoted operators are left to the job's shell, as LSF scripts expect.
func shellLine(words []string) string {
	_, noProgram := os.Stat(words[0])
	if len(words) == 1 && noProgram != nil {
		return words[0]
	}
	line := make([]string, len(words))
	for i, word := range words {
		switch {
		case i == 0 && noProgram != nil && strings.ContainsAny(word, " \t\n"):
			line[i] = word // a line, followed by more arguments for it
		case word == "" || strings.ContainsAny(word, " \t\n'\"()\\#"):
			line[i] = text.Quote(word)
		default:
			line[i] = word
		}
	}
	return strings.Join(line, " ")
}

// readScript takes the job from stdin. The command line overrides its directives.
func (b *bsub) readScript(c *console) (warnings []string, err error) {
	raw, err := io.ReadAll(io.LimitReader(prompted(c), api.MaxScript+1))
	if err != nil {
		return nil, fmt.Errorf("the script cannot be read: %w", err)
	}
	if len(raw) > api.MaxScript {
		return nil, fmt.Errorf("the script has more than %d bytes, which is the limit; keep its data in a file of its own", api.MaxScript)
	}
	script := text.Decode(raw)
	directives, warnings, err := option.Directives(script)
	if err != nil {
		return nil, err
	}
	*b = bsub{lines: map[[2]string]int{}}
	b.Script = []byte(script)
	t, line := c.table(b), 0
	t.OnSet = func(name, value string) { b.lines[[2]string{name, ""}], b.lines[[2]string{name, value}] = line, line }
	for _, d := range directives {
		line = d.Line
		rest, err := t.Scan(d.Words)
		if errors.Is(err, option.ErrStop) {
			err = errors.New("-h and -V are no options of a job; remove that")
		} else if err == nil && len(rest) > 0 {
			err = fmt.Errorf("%q belongs to no option; put quotes round a value of several words, or # before a comment", rest[0])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the script: %w", line, err)
		}
	}
	fromScript := b.ResReqs
	b.ResReqs, line = nil, 0
	if _, err := t.Scan(c.args); err != nil {
		return nil, err
	}
	if b.ResReqs == nil {
		b.ResReqs = fromScript
	}
	return warnings, nil
}

// prompted returns stdin, which at a terminal asks for each line.
func prompted(c *console) io.Reader {
	if !isTerminal(c.in) {
		return c.in
	}
	var script strings.Builder
	for lines := bufio.NewScanner(c.in); ; script.WriteString(lines.Text() + "\n") {
		if fmt.Fprint(c.errs, "bsub> "); !lines.Scan() {
			return strings.NewReader(script.String())
		}
	}
}
