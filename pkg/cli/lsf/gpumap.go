package lsf

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/mig"
)

// block is a run of one GPU's memory slices in one state.
type block struct {
	span   int
	label  string
	fill   string
	colour string // an SGR parameter
}

const (
	sliceWidth  = 9
	wholeSlices = 8
	red, grey   = "97;41", "30;47"
)

// drawGPUs draws a line for each GPU, to the scale of its memory.
func drawGPUs(c *console, rows []gpuRow) {
	coloured := isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	for _, g := range rows {
		if g.first {
			c.printf("%s%s\n", g.on.Conf.Name, either(g.on.Up, "", " (unavail)"))
		}
		c.printf("%3d %-20s |", g.Index, printable(g.Model))
		for _, b := range g.blocks() {
			width := b.span*sliceWidth - 1
			label := b.label
			if len(label) > width {
				label = b.label[:width-1] + "+" // the legend below has it all
			}
			cell := label + strings.Repeat(b.fill, width-len(label))
			c.printf("%s|", either(coloured && b.colour != "", "\x1b["+b.colour+"m"+cell+"\x1b[0m", cell))
		}
		c.printf("\n")
		for _, h := range g.holds {
			c.printf("      job %v, %s: %s\n", h.Job, printable(h.User), g.describe(h))
		}
		if problem := g.problem(); problem != "" {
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

func (g gpuRow) blocks() (blocks []block) {
	if !g.MIG || len(g.Profiles) == 0 {
		whole := block{wholeSlices, "whole, free", ".", ""}
		if g.busy() {
			whole = jobBlock(wholeSlices, "whole", g.holds)
		} else if g.Fault != "" {
			whole = block{wholeSlices, "error", "!", red}
		}
		return []block{whole}
	}
	total := slices.MaxFunc(g.Profiles, func(a, b mig.Profile) int { return a.Span - b.Span }).Span
	for start := 0; start < total; start += blocks[len(blocks)-1].span {
		blocks = append(blocks, g.blockAt(start))
	}
	return blocks
}

func (g gpuRow) blockAt(start int) block {
	holds := slices.DeleteFunc(slices.Clone(g.holds), func(h api.Hold) bool { return h.Grant.Place == nil || h.Grant.Place.Start != start })
	if len(holds) > 0 {
		at := holds[0].Grant.Place
		return jobBlock(max(at.Span, 1), fmt.Sprint(at.Slices, "g"), holds)
	}
	if g.Fault != "" || g.Stuck>>start&1 == 1 {
		return block{1, either(g.Fault != "", "error", "stuck"), "!", red}
	}
	for _, in := range g.Instances {
		if in.Place.Start == start {
			return block{max(in.Place.Span, 1), fmt.Sprint(in.Place.Slices, "g idle"), " ", grey}
		}
	}
	return block{1, "", ".", ""}
}

func jobBlock(span int, size string, holds []api.Hold) block {
	colours := []string{"30;42", "97;44", "30;46", "97;45", "30;43"}
	ids := gpuRow{holds: holds}.jobList("")
	return block{span, size + " " + ids, " ", colours[int(holds[0].Job.ID%5)]}
}
