package lsf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// shellLine joins a command's words for sh. A first word that names no file may be a line already.
func shellLine(words []string) string {
	assigned := 0
	for assigned < len(words)-1 && isAssignment(words[assigned]) {
		assigned++
	}
	if assigned > 0 && (!strings.ContainsAny(words[0], " \t\n") || isProgram(words[assigned])) {
		name, value, _ := strings.Cut(words[0], "=")
		return name + "=" + shellWords([]string{value}, strings.ContainsAny(value, "|>;&")) + " " + shellLine(words[1:])
	}
	if (len(words) == 1 || strings.ContainsAny(words[0], " \t\n")) && !exists(words[0]) {
		return strings.TrimSuffix(words[0]+" "+shellWords(words[1:], false), " ")
	}
	return shellWords(words, false)
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

func isAssignment(word string) bool {
	name, _, assigned := strings.Cut(word, "=")
	return assigned && name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// continuesLine is true of a word such as "| sort -n" or "> result".
func continuesLine(word string) bool {
	operator, rest, _ := strings.Cut(word, " ")
	return rest != "" && slices.Contains([]string{"|", "||", "&&", ";", ">", ">>", "2>"}, operator)
}

// shellWords keeps each word that was plainly quoted whole. Unless verbatim, globs,
// variables and quoted operators are left to the job's shell, as LSF scripts expect.
func shellWords(words []string, verbatim bool) string {
	line := slices.Clone(words)
	for i, word := range words {
		if verbatim || word == "" || strings.ContainsAny(word, " \t\n'\"()\\#") && !continuesLine(word) {
			line[i] = text.Quote(word)
		}
	}
	return strings.Join(line, " ")
}

// readCommand takes the job from its words, from a script with directives that they name, or from stdin.
func (b *bsub) readCommand(c *console, words []string) error {
	if b.Command != "" || b.Script != nil { // it comes through a Door
		return nil
	} else if len(words) == 0 {
		return b.readScript(c, prompted(c))
	}
	if b.Command = shellLine(words); b.verbatim {
		b.Command = shellWords(words, true)
	}
	if info, err := os.Stat(words[0]); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(words[0])
	if err != nil {
		return nil // it may still be executable
	}
	defer file.Close()
	script := bufio.NewReader(file)
	if start, _ := script.Peek(512); strings.Contains(text.Decode(start), "\x00") {
		return nil // a program
	}
	raw, err := io.ReadAll(io.LimitReader(script, api.MaxScript+1))
	// A script that writes other scripts has their directives further down.
	content := text.Decode(raw)
	if directives, warnings, bad := option.Directives(openingComments(content)); err != nil || len(directives) == 0 && bad == nil {
		if later, _, _ := option.Directives(content); len(later) > 0 {
			warnings = append(warnings, fmt.Sprintf("The #BSUB lines of %s follow its first command, and are not read; bsub < %[1]s reads them", words[0]))
		}
		b.warnings = warnings
		return err
	}
	b.Arguments = shellWords(words[1:], b.verbatim)
	b.Origin, _ = filepath.Abs(words[0]) // without it the stored copy runs
	return b.readScript(c, bytes.NewReader(raw))
}

func openingComments(script string) string {
	size, continued := 0, false
	for line := range strings.Lines(script) {
		bare := strings.TrimSpace(text.Straighten(line))
		if bare != "" && bare[0] != '#' && !continued {
			break
		}
		size, continued = size+len(line), strings.HasSuffix(bare, `\`)
	}
	return script[:size]
}

func readScriptText(r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(r, api.MaxScript+1))
	if err != nil {
		return "", fmt.Errorf("the script cannot be read: %w", err)
	}
	if len(raw) > api.MaxScript {
		return "", fmt.Errorf("the script has more than %d bytes, which is the limit; keep its data in a file of its own", api.MaxScript)
	}
	return text.Decode(raw), nil
}

// readScript stores a script. The command line overrides its directives.
func (b *bsub) readScript(c *console, r io.Reader) error {
	script, err := readScriptText(r)
	if err != nil {
		return err
	}
	directives, warnings, err := option.Directives(script)
	if err != nil {
		return err
	}
	b.Script, b.warnings, b.jobOptions = []byte(script), warnings, jobOptions{lines: map[job.Option]int{}}
	t := c.table(b)
	for _, d := range directives {
		b.line = d.Line
		if err := b.scanDirective(t, d); err != nil {
			return fmt.Errorf("line %d of the script: %w", d.Line, err)
		}
	}
	b.line = 0
	_, err = t.Scan(c.args)
	return err
}

// scanDirective sets the options of one #BSUB line. Words after a flag draw a warning, as scripts that LSF takes have them.
// Words after a value are refused, since they may be the rest of that value.
func (b *bsub) scanDirective(t *option.Table, d option.Directive) error {
	for words := d.Words; len(words) > 0; {
		rest, err := t.Scan(words)
		switch {
		case errors.Is(err, option.ErrStop) || b.pack != "":
			return errors.New("-h, -V and -pack are no options of a job; remove that")
		case err != nil || len(rest) == 0:
			return err
		case t.Last == nil || t.Last.Value != "":
			return fmt.Errorf("%q belongs to no option; put quotes round a value of several words, or # before a comment", rest[0])
		}
		next := 1
		for next < len(rest) && !isDashed(rest[next]) {
			next++
		}
		stray := text.Shorten(strings.Join(rest[:next], " "))
		advice := either(strings.Contains(stray, "@"), "-u gives the address for mail", "remove that")
		b.warnings = append(b.warnings, fmt.Sprintf("line %d of the script: -%s takes no value, so %q is ignored; %s",
			d.Line, t.Last.Name, stray, advice))
		words = rest[next:]
	}
	return nil
}

func isDashed(word string) bool {
	_, dashed := option.Undash(word)
	return dashed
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
