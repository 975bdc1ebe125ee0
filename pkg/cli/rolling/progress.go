package rolling

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"basalt/pkg/text"
)

// progress counts daemons. On a terminal its bar stays below the steps, and in a log it begins each.
type progress struct {
	done, total int
	terminal    bool
}

const clearLine = "\r\x1b[K"

func newProgress(total int) *progress {
	p := &progress{total: total, terminal: term.IsTerminal(int(os.Stdout.Fd()))}
	if p.terminal {
		fmt.Print(p.bar())
	}
	return p
}

func (p *progress) bar() string {
	const width = 20
	full := width * p.done / max(p.total, 1)
	return fmt.Sprintf("[%s%s] %*d/%d", strings.Repeat("#", full), strings.Repeat(".", width-full), len(fmt.Sprint(p.total)), p.done, p.total)
}

func (p *progress) step(daemons int, what string) {
	if p.done += daemons; p.terminal {
		fmt.Printf("%s%s\n%s", clearLine, what, p.bar())
	} else {
		fmt.Println(p.bar(), what)
	}
}

func (p *progress) hosts(batch int, restarted []string, build string) {
	if p.done += batch; len(restarted) > 0 {
		p.step(0, "lim on "+text.Some(restarted)+" runs build "+build)
	}
}

func (p *progress) close() {
	if p.terminal {
		fmt.Print(clearLine)
	}
}
