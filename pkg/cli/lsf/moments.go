package lsf

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

// stamp is a year, month, day, hour and minute.
type stamp [5]int

func stampOf(t time.Time) stamp {
	return stamp{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute()}
}

func (s stamp) in(zone *time.Location) time.Time {
	return time.Date(s[0], time.Month(s[1]), s[2], s[3], s[4], 0, 0, zone)
}

// exists is false of 30 February and of 25:00.
func (s stamp) exists() bool { return stampOf(s.in(time.UTC)) == s }

// fill puts numbers into the fields from first on.
func (s *stamp) fill(first int, numbers []string) bool {
	for i, number := range numbers {
		n, err := strconv.ParseUint(number, 10, 16)
		if err != nil || first < 0 || first+i >= len(s) {
			return false
		}
		s[first+i] = int(n)
	}
	return true
}

// parseFuture reads [[[year:]month:]day:]hour:minute as the next time that fits, counting the present minute.
func parseFuture(value string, now time.Time) (time.Time, error) {
	numbers, s := strings.Split(value, ":"), stampOf(now)
	first := len(s) - len(numbers)
	// A day of the month may be months away, and 29 February years.
	for tries := 0; len(numbers) >= 2 && tries < 9 && s.fill(first, numbers); tries++ {
		if at := s.in(now.Location()); s.exists() && (first == 0 && s[0] >= 1970 || at.Add(time.Minute).After(now)) {
			return at, nil
		} else if first == 0 {
			break
		}
		if s[first-1]++; first > 1 {
			copy(s[first:], []int{1, 1, 1, 0, 0}[first:])
			s = stampOf(s.in(time.UTC))
		}
	}
	return now, errors.New("Bad time specification; want [[[year:]month:]day:]hour:minute, such as 20:30") //nolint:staticcheck // LSF's sentence
}

// parsePeriod reads the time range of bhist and bacct: FROM,TO with either left out, or one time that is a range by itself.
func parsePeriod(value string, now time.Time) (p api.Period, err error) {
	from, to, ranged := strings.Cut(strings.ReplaceAll(value, " ", ""), ",")
	if !ranged {
		to = from
	}
	start, startErr := parseSpan(from, now)
	end, endErr := parseSpan(to, now)
	if p = (api.Period{From: start.From, Before: end.Before}); p.Before != 0 && p.Before <= p.From {
		return p, errors.New("the range runs backwards; write the earlier time first")
	}
	return p, cmp.Or(startErr, endErr)
}

// parseSpan reads [[year/]month/]day[/hour:[minute]], [year/]month/ or hour:[minute]. A dot is now, and .-X is X ago.
func parseSpan(value string, now time.Time) (api.Period, error) {
	written, ago := strings.CutPrefix(value, ".-")
	switch value {
	case "":
		return api.Period{}, nil
	case ".":
		return api.Period{From: job.At(now), Before: job.At(now) + 1}, nil
	}
	finest := 2
	switch {
	case strings.HasSuffix(written, "/"):
		finest = 1
	case strings.HasSuffix(written, ":"):
		finest = 3
	case strings.Contains(written, ":"):
		finest = 4
	}
	numbers, s := strings.FieldsFunc(written, func(r rune) bool { return r == '/' || r == ':' }), stampOf(now)
	var given stamp
	first := finest + 1 - len(numbers)
	valid := len(numbers) > 0 && given.fill(first, numbers)
	for i := 0; valid && i < len(s); i++ {
		switch {
		case ago:
			s[i] -= given[i]
		case i > finest:
			s[i] = stamp{0, 1, 1}[i]
		case i >= first:
			s[i] = given[i]
		}
	}
	if !valid || !ago && (!s.exists() || s[0] < 1970) {
		return api.Period{}, fmt.Errorf("%q is no time; write such as 2026/10/22/09:00, 10/22 or .-2 for two days ago", value)
	}
	from := job.At(s.in(now.Location()))
	if ago {
		finest = 4
	}
	s[finest]++
	return api.Period{From: from, Before: job.At(s.in(now.Location()))}, nil
}

func periodOptions(f *api.Filter) (all []option.Option) {
	for i, period := range []*api.Period{&f.Ended, &f.Submitted, &f.Started} {
		help := "only jobs that " + []string{"ended", "were submitted", "started"}[i] + " then, such as 2026/10/22/09:00, or .-2,"
		all = append(all, option.Option{Name: "CSD"[i : i+1], Value: "from,to", Help: help, Set: func(value string) (err error) {
			*period, err = parsePeriod(value, time.Now())
			return err
		}})
	}
	return all
}
