package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
	"basalt/pkg/zone"
)

func periodOptions(f *api.Filter) []option.Option {
	const example = " then, such as 2026/10/22/09:00, or .-2,"
	return []option.Option{
		periodOption("C", &f.Ended, "only jobs that ended"+example),
		periodOption("S", &f.Submitted, "only jobs that were submitted"+example),
		periodOption("D", &f.Started, "only jobs that started"+example),
	}
}

func periodOption(name string, to *api.Period, help string) option.Option {
	return option.Option{Name: name, Value: "from,to", Help: help, Set: func(value string) error {
		now, err := zone.Now()
		if err != nil {
			return err
		}
		*to, err = parsePeriod(value, now)
		return err
	}}
}

// parsePeriod reads a range of the past: FROM,TO with either left out, or one time that is a range by itself.
// A time without its year, month or day is the latest that fits, except for an end that is plainly still to come.
func parsePeriod(value string, now time.Time) (api.Period, error) {
	from, to, ranged := strings.Cut(strings.ReplaceAll(value, " ", ""), ",")
	if !ranged {
		to = from
	}
	start, startErr := parseSpan(from, now)
	end, endErr := parseSpan(to, now)
	if err := cmp.Or(startErr, endErr); err != nil {
		return api.Period{}, err
	}
	p := api.Period{From: start.latest.From, Before: end.latest.Before}
	precedesStart := p.Before <= p.From
	comingIsNearer := end.coming.From.Sub(job.At(now)) < job.At(now).Sub(p.Before)
	if end.coming.Before != 0 && (precedesStart || from == "" && comingIsNearer) {
		p.Before = end.coming.Before
	}
	if p.Before != 0 && p.Before <= p.From {
		return p, errors.New("the range runs backwards; write the earlier time first")
	}
	return p, nil
}

// span is the month, day, hour or minute that one end of a range may mean.
type span struct {
	latest api.Period // the last that has begun, or the only one if its year is written
	coming api.Period // the one in the present year, month or day, if that has not begun
}

// parseSpan reads [[year/]month/]day[/hour:[minute]], [year/]month/ or hour:[minute]. A dot is now, and .-X is X ago.
func parseSpan(value string, now time.Time) (span, error) {
	switch value {
	case "":
		return span{}, nil
	case ".":
		return span{latest: api.Period{From: job.At(now), Before: job.At(now) + 1}}, nil
	}
	noTime := fmt.Errorf("%q is no time; write such as 2026/10/22/09:00, 10/22 or .-2 for two days ago", value)
	written, relative := strings.CutPrefix(value, ".-")
	numbers := strings.FieldsFunc(written, func(r rune) bool { return r == '/' || r == ':' })
	finest := finestField(written)
	first := finest + 1 - len(numbers)
	var s stamp
	if len(numbers) == 0 || !s.fill(first, numbers) {
		return span{}, noTime
	}
	if relative {
		at := ago(s, now)
		return span{latest: api.Period{From: job.At(at), Before: job.At(at.Add(time.Minute))}}, nil
	}
	present := stampOf(now)
	copy(s[:first], present[:first])
	s = s.startOf(finest)
	if first == yearField {
		return span{latest: s.period(finest, now.Location())}, either(s.exists(), nil, noTime)
	}
	var found span
	for steps := range mostSteps {
		earlier := s.step(first-1, -steps)
		if !earlier.exists() {
			continue
		}
		p := earlier.period(finest, now.Location())
		if p.From <= job.At(now) {
			found.latest = p
			return found, nil
		}
		found.coming = p
	}
	return span{}, noTime
}

func finestField(written string) int {
	switch {
	case strings.HasSuffix(written, "/"):
		return monthField
	case strings.HasSuffix(written, ":"):
		return hourField
	case strings.Contains(written, ":"):
		return minuteField
	}
	return dayField
}

// period returns all of the month, day, hour or minute that begins at the stamp, even if the clocks repeat it.
func (s stamp) period(field int, in *time.Location) api.Period {
	from, _ := zone.Moments(s.clock(), in)
	lastMinute := s.step(field, 1).clock().Add(-time.Minute)
	_, last := zone.Moments(lastMinute, in)
	return api.Period{From: job.At(from), Before: job.At(last.Add(time.Minute))}
}

// ago goes back by the calendar for months and days, and by the time that has passed for hours and minutes.
func ago(by stamp, now time.Time) time.Time {
	at := now.Truncate(time.Minute)
	if months := 12*by[yearField] + by[monthField]; months > 0 || by[dayField] > 0 {
		s := stampOf(now).step(monthField, -months)
		s[dayField] = min(s[dayField], s.lastDay()) - by[dayField]
		at, _ = zone.Moments(s.clock(), now.Location())
	}
	return at.Add(-time.Duration(by[hourField])*time.Hour - time.Duration(by[minuteField])*time.Minute)
}

// lastDay returns the length of the stamp's month.
func (s stamp) lastDay() int {
	return s.startOf(monthField).clock().AddDate(0, 1, -1).Day()
}
