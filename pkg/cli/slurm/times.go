package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/zone"
)

const (
	day        = 24 * time.Hour
	timeLayout = "2006-01-02T15:04:05"
)

// parseLimit reads a time limit, which is rounded up to whole minutes. 0 is none.
func parseLimit(value string) (limit time.Duration, _ error) {
	if slices.Contains([]string{"-1", "infinite", "unlimited"}, strings.ToLower(value)) {
		return 0, nil
	}
	fields, units := strings.Split(value, ":"), []time.Duration{time.Minute, time.Second}
	if days, hours, hasDays := strings.Cut(fields[0], "-"); hasDays {
		fields, units = append([]string{days, hours}, fields[1:]...), []time.Duration{day, time.Hour, time.Minute, time.Second}
	} else if len(fields) == 3 {
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 31)
		if err != nil || i >= len(units) || time.Duration(n) > 20000*day/units[i] {
			return 0, errors.New("want minutes, minutes:seconds, hours:minutes:seconds or days-hours[:minutes[:seconds]]")
		}
		limit += time.Duration(n) * units[i]
	}
	return (limit + time.Minute - 1).Truncate(time.Minute), nil
}

// parseMoment reads the time of --begin or --deadline. One with no date is the next that comes.
func parseMoment(value string, now time.Time) (time.Time, error) {
	word := strings.ToLower(strings.ReplaceAll(value, " ", ""))
	if offset, relative := strings.CutPrefix(word, "now+"); relative {
		unit := strings.TrimLeft(offset, "0123456789")
		size, known := map[string]time.Duration{"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day}[strings.TrimSuffix(unit, "s")]
		if n, err := strconv.ParseUint(strings.TrimSuffix(offset, unit), 10, 31); err == nil && known && time.Duration(n) < 20000*day/size {
			return now.Add(time.Duration(n) * size), nil
		}
	}
	onDay := func(later int, clock time.Time) time.Time {
		return zone.Next(time.Date(now.Year(), now.Month(), now.Day()+later, clock.Hour(), clock.Minute(), clock.Second(), 0, time.UTC), now)
	}
	switch word {
	case "now", "today":
		return now, nil
	case "tomorrow":
		return onDay(1, time.Time{}), nil
	case "midnight", "noon", "fika", "teatime":
		word = map[string]string{"midnight": "0:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}[word]
	}
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3:04:05pm"} {
		if clock, err := time.Parse(layout, word); err == nil {
			return onDay(either(onDay(0, clock).After(now), 0, 1), clock), nil
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", timeLayout, "01/02/06", "01/02/06-15:04", "01/02/06-15:04:05"} {
		if clock, err := time.Parse(layout, strings.ToUpper(word)); err == nil {
			return zone.Next(clock, now), nil
		}
	}
	return now, errors.New("want a time such as 16:00, now+1hour, tomorrow or 2030-01-20T12:34")
}

// formatSpan writes 5:07, 1:05:07 or 2-01:05:07.
func formatSpan(d time.Duration) string {
	seconds := int64(d / time.Second)
	switch {
	case seconds == 0: // as of every job that waits
		return "0:00"
	case d >= day:
		return fmt.Sprintf("%d-%02d:%02d:%02d", d/day, seconds/3600%24, seconds/60%60, seconds%60)
	case d >= time.Hour:
		return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	}
	return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
}

func runLimit(limits job.Limits) time.Duration {
	return (time.Duration(limits[job.RunLimit]) * time.Millisecond).Round(time.Second)
}

func formatLimit(limits job.Limits, none string) string {
	return either(runLimit(limits) == 0, none, formatSpan(runLimit(limits)))
}

func formatMoment(at job.Time) string {
	if at == 0 {
		return "N/A"
	}
	return at.Local().Format(timeLayout)
}

// heading is the line before a long listing.
func heading() string { return time.Now().Format("Mon Jan 02 15:04:05 2006\n") }
