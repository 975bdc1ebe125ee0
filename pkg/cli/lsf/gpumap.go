package lsf

import (
	"fmt"
	"os"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/mig"
)

// look is how a block is drawn.
type look struct {
	label  string
	fill   string
	colour string // an SGR parameter
}

const (
	sliceWidth = 9
	red, grey  = "97;41", "30;47"
)

// drawGPUs draws a line for each GPU, to the scale of its memory.
func drawGPUs(c *console, rows []gpuRow) {
	coloured := isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	for _, g := range rows {
		if g.first {
			c.printf("%s%s\n", g.on.Conf.Name, either(g.on.Up, "", " (unavail)"))
		}
		c.printf("%3d %-20s |", g.Index, printable(g.Model))
		for _, block := range g.Blocks(nil) {
			b, width := g.lookOf(block), max(block.Span/mig.Unit(g.Profiles), 1)*sliceWidth-1
			label := b.label
			if len(label) > width {
				label = b.label[:width-1] + "+" // the legend below has it all
			}
			cell := label + strings.Repeat(b.fill, width-len(label))
			c.printf("%s|", either(coloured && b.colour != "", "\x1b["+b.colour+"m"+cell+"\x1b[0m", cell))
		}
		c.printf("\n")
		for _, h := range g.Holds {
			c.printf("      job %v, %s: %s\n", api.JobText(h.Job), printable(h.User), g.describe(h))
		}
		if problem := g.Problem(); problem != "" {
			c.printf("      %s\n", printable(problem))
		}
	}
}

func (g gpuRow) describe(h api.Hold) string {
	what := "the whole GPU"
	if at := h.Grant.Place; at != nil {
		size := mig.Size{GI: at.Slices, CI: h.Grant.CI, Profile: mig.Find(g.Profiles, at.Profile).Name}
		what = fmt.Sprintf("%d x %s at slice %d", h.Grant.Count, printable(size.String()), at.Start)
	}
	return what + either(h.Shares, ", shared", "")
}

func (g gpuRow) lookOf(b api.Block) look {
	size := either(g.Sliced(), fmt.Sprint(b.Slices, "g"), "whole")
	switch {
	case len(b.Holds) > 0:
		colours := []string{"30;42", "97;44", "30;46", "97;45", "30;43"}
		return look{size + " " + gpuRow{Card: api.Card{Holds: b.Holds}}.jobList(""), " ", colours[int(b.Holds[0].Job.ID%5)]}
	case b.Broken:
		return look{either(g.Fault != "", "error", "stuck"), "!", red}
	case b.Slices > 0:
		return look{size + " idle", " ", grey}
	}
	return look{either(g.Sliced(), "", "whole, free"), ".", ""}
}
