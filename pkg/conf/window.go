package conf

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Window is the times of the week at which something is allowed. The zero Window is always open.
type Window struct {
	Text  string   `cbor:"1,keyasint,omitempty"`
	Spans [][2]int `cbor:"2,keyasint,omitempty"` // from and before, in minutes since Sunday began; a span may wrap round
}

const (
	minutesADay  = 24 * 60
	minutesAWeek = 7 * minutesADay
)

// Open reports whether t, in its own time zone, is in the window.
func (w Window) Open(t time.Time) bool {
	now := int(t.Weekday())*minutesADay + t.Hour()*60 + t.Minute()
	return len(w.Spans) == 0 || slices.ContainsFunc(w.Spans, func(s [2]int) bool {
		return (now-s[0]+minutesAWeek)%minutesAWeek < (s[1]-s[0]+minutesAWeek-1)%minutesAWeek+1
	})
}

var errWindow = errors.New("want times such as 20-8, 19:30-7:00 or 5:18:00-1:8:00, where day 0 is Sunday")

var closeUp = strings.NewReplacer(" - ", "-", " -", "-", "- ", "-")

// parseWindow reads spans of hour, hour:minute or day:hour:minute.
func parseWindow(value string) (Window, error) {
	w := Window{Text: value}
	for _, item := range list(closeUp.Replace(strings.Join(strings.Fields(value), " "))) {
		first, second, _ := strings.Cut(item, "-")
		from, weekly, okFrom := parseMoment(first)
		to, toWeekly, okTo := parseMoment(second)
		if !okFrom || !okTo || weekly != toWeekly {
			return w, errWindow
		}
		if weekly {
			w.Spans = append(w.Spans, [2]int{from, to})
			continue
		}
		if to <= from {
			to += minutesADay
		}
		for day := 0; day < minutesAWeek; day += minutesADay {
			w.Spans = append(w.Spans, [2]int{day + from, (day + to) % minutesAWeek})
		}
	}
	return w, nil
}

func parseMoment(s string) (minute int, weekly, ok bool) {
	fields := strings.Split(s, ":")
	if weekly = len(fields) == 3; len(fields) > 3 {
		return 0, false, false
	} else if !weekly {
		fields = append([]string{"0"}, append(fields, "0")...)
	}
	for i, unit := range [][2]int{{minutesADay, 6}, {60, 24}, {1, 59}} {
		n, err := strconv.Atoi(fields[i])
		if err != nil || n < 0 || n > unit[1] {
			return 0, false, false
		}
		minute += n * unit[0]
	}
	return minute, weekly, true
}
