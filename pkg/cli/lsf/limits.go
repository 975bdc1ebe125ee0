package lsf

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// The long forms write limits in blocks, in LSF's order: a line of names, and then a line of values. Parsers take
// the first word after CPULIMIT or RUNLIMIT, and count columns among the sizes.

// block is one limit by itself, or nothing if it has no value.
func block(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{" " + name + "\n " + value + "\n"}
}

func timeBlocks(limits job.Limits) (blocks []string) {
	for _, kind := range []job.Limit{job.CPULimit, job.RunLimit} {
		if value, set := limits[kind]; set {
			blocks = append(blocks, block(string(kind), kind.Format(value))...)
		}
	}
	return blocks
}

// sizeBlock has the limits on sizes and counts side by side.
func sizeBlock(limits job.Limits) []string {
	var names, values string
	for _, kind := range []job.Limit{
		job.FileLimit, job.DataLimit, job.StackLimit, job.CoreLimit, job.MemoryLimit, job.SwapLimit, job.ProcessLimit, job.ThreadLimit,
	} {
		if value, set := limits[kind]; set {
			width := max(len(kind), len(kind.Format(value)))
			names += fmt.Sprintf(" %-*s", width, kind)
			values += fmt.Sprintf(" %*s", width, kind.Format(value))
		}
	}
	if names == "" {
		return nil
	}
	return []string{strings.TrimRight(names, " ") + "\n" + values + "\n"}
}

func taskLimit(t conf.TaskLimit) string {
	if t.Least == 0 {
		return positive(t.Most)
	}
	return fmt.Sprint(t.Least, t.Default, t.Most)
}

// positive is empty for 0, which stands for a number that is not set.
func positive(n int) string { return either(n > 0, strconv.Itoa(n), "") }

// writeBlocks writes nothing if there are none.
func writeBlocks(c *console, heading string, blocks []string) {
	if len(blocks) > 0 {
		c.printf("\n%s%s", heading, strings.Join(blocks, "\n"))
	}
}

// describeLimits writes those of a queue or an application. A default that equals its maximum is left out.
func describeLimits(c *console, p *conf.Profile, hostsPerJob int) {
	defaults := maps.Clone(p.Defaults)
	maps.DeleteFunc(defaults, func(kind job.Limit, value int64) bool { return value == p.Maxima[kind] })
	writeBlocks(c, "DEFAULT LIMITS:\n", slices.Concat(timeBlocks(defaults), sizeBlock(defaults)))
	writeBlocks(c, "MAXIMUM LIMITS:\n", slices.Concat(timeBlocks(p.Maxima), block("TASKLIMIT", taskLimit(p.Tasks)),
		sizeBlock(p.Maxima), block("HOSTLIMIT_PER_JOB", positive(hostsPerJob))))
}
