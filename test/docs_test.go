package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
)

const compatibilityPage = "../docs/compatibility.md"

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestCompatibilityListsEveryOption(t *testing.T) {
	table := "| Command | Supported | Absent |\n| --- | --- | --- |\n"
	for _, r := range lsf.References() {
		var supported, absent []string
		for _, o := range r.Options {
			if o.Name != "h" && o.Name != "V" {
				supported = append(supported, "-"+o.Name)
			}
		}
		for _, name := range r.Absent {
			if absent = append(absent, "-"+name); slices.Contains(supported, "-"+name) {
				t.Errorf("%s -%s is both supported and absent", r.Name, name)
			}
		}
		table += fmt.Sprintf("| `%s` | %s | %s |\n", r.Name, strings.Join(append(r.Subcommands, supported...), " "), strings.Join(absent, " "))
	}
	page := readText(t, compatibilityPage)
	want := regexp.MustCompile(`\| Command \| Supported.*\n(\|.*\n)*`).ReplaceAllLiteralString(page, table)
	if *update {
		if err := os.WriteFile(compatibilityPage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page != want || !strings.Contains(page, table) {
		t.Error("the table of options is out of date; run go test ./test -run Compatibility -update")
	}
	_, absent, _ := strings.Cut(page, "These commands are absent")
	absent, _, _ = strings.Cut(absent, "##")
	for _, name := range lsf.Names() {
		if strings.Contains(absent, "`"+name+"`") {
			t.Errorf("%s is listed as absent", name)
		}
	}
}

func TestCompatibilityListsEveryParameter(t *testing.T) {
	sources, _ := filepath.Glob("../pkg/conf/*.go")
	var read []string
	for _, kind := range job.LimitOptions() {
		read = append(read, string(kind.Limit))
	}
	capitals := regexp.MustCompile("[\"`]([A-Z][A-Z0-9_/]+)[\"`]")
	for _, path := range sources {
		for line := range strings.Lines(readText(t, path)) {
			for _, match := range capitals.FindAllStringSubmatch(line, -1) {
				if !strings.HasSuffix(path, "_test.go") && !strings.Contains(line, "HasSuffix") && !strings.Contains(line, "Interactive = ") {
					read = append(read, match[1])
				}
			}
		}
	}
	_, page, _ := strings.Cut(readText(t, compatibilityPage), "## Parameters")
	defaults := readText(t, "../lsfconf/lsf.conf")
	for _, name := range read {
		if !strings.Contains(page, "`"+name+"`") && (!strings.HasPrefix(name, "BASALT_") || !strings.Contains(defaults, name+"=")) {
			t.Errorf("%s is read, and not documented", name)
		}
	}
	for _, match := range capitals.FindAllStringSubmatch(page, -1) {
		if !slices.Contains(read, match[1]) {
			t.Errorf("%s is documented, and not read", match[1])
		}
	}
}

func TestEveryCommandExplainsItself(t *testing.T) {
	c := startCluster(t)
	for _, name := range lsf.Names() {
		for flag, want := range map[string]string{"-h": "Usage: " + name, "-V": "LSF 10.1"} {
			if stdout, stderr, code := c.run(name, flag); stdout != "" || !strings.Contains(stderr, want) || code != 0 {
				t.Errorf("%s %s exits %d with %q and %q", name, flag, code, stdout, stderr)
			}
		}
		if page := readText(t, c.path("10.1/man/man1/"+name+".1")); !strings.Contains(page, `\fB\-V\fR`) {
			t.Errorf("the page of %s lacks its options", name)
		}
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("completion needs bash")
	}
	for line, want := range map[string]string{"bsub -gp": "-gpu", "bsub -q id": "idle", "badmin qin": "qinact", "bhosts ho": "host1"} {
		script := `. "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _basalt_complete; echo "${COMPREPLY[@]}"`
		c.expect(line, c.must(bash, "-c", script, c.path("10.1/misc/completion.bash"), line), want)
	}
}
