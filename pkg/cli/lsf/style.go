package lsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// style is how the user wants times and hosts written.
type style struct {
	year    bool // LSB_DISPLAY_YEAR
	hms     bool // bjobs -hms
	perSlot bool // LSB_SHORT_HOSTLIST=0
}

func (c *console) style() style {
	return style{year: c.enabled("LSB_DISPLAY_YEAR", false), perSlot: !c.enabled("LSB_SHORT_HOSTLIST", true)}
}

func (s style) format(t job.Time, layout, withYear string) string {
	switch {
	case t == 0:
		return ""
	case s.year:
		layout = withYear
	}
	return t.Local().Format(layout)
}

func (s style) shortTime(t job.Time) string {
	return s.format(t, "Jan _2 15:04", "Jan _2 15:04:05 2006")
}
func (s style) wideTime(t job.Time) string {
	return s.format(t, "01/02-15:04:05", "2006/01/02-15:04:05")
}
func (s style) longTime(t job.Time) string {
	return s.format(t, "Mon Jan _2 15:04:05", "Mon Jan _2 15:04:05 2006")
}

// duration writes d in words, unless -hms is given.
func (s style) duration(d time.Duration, words string) string {
	if n := seconds(d); s.hms {
		return fmt.Sprintf("%02d:%02d:%02d", n/3600, n/60%60, n%60)
	}
	return words
}

// hosts lists where a job's slots are.
func (s style) hosts(a *job.Allocation) (hosts []string) {
	for _, share := range a.Shares {
		if s.perSlot {
			hosts = append(hosts, slices.Repeat([]string{share.Host}, share.Tasks)...)
		} else {
			hosts = append(hosts, job.SlotsOn(share.Host, share.Tasks))
		}
	}
	return hosts
}

func now() job.Time                 { return job.At(time.Now()) }
func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// bytesOf writes memory as 41 Mbytes or 5.2 Gbytes.
func bytesOf(kib int64) string {
	amount := host.FormatMiB((kib + 1023) / 1024)
	return amount[:len(amount)-1] + " " + amount[len(amount)-1:] + "bytes"
}

var printable = text.Printable

func ifSet[T any](part *T, f func(*T) string) string {
	if part == nil {
		return ""
	}
	return f(part)
}

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func yesNo(b bool) string        { return either(b, "Y", "N") }
func dashed(value string) string { return cmp.Or(value, "-") }

func joined[T any](items []T, between string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, between)
}
