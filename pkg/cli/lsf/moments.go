package lsf

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/zone"
)

// stamp is a year, month, day, hour and minute, as a clock shows them.
type stamp [5]int

// The fields of a stamp.
const (
	yearField = iota
	monthField
	dayField
	hourField
	minuteField
)

// mostSteps bounds the search for a date that exists. A day of the month may be months away, and 29 February years.
const mostSteps = 9

func stampOf(t time.Time) stamp {
	return stamp{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute()}
}

func (s stamp) clock() time.Time {
	return time.Date(s[yearField], time.Month(s[monthField]), s[dayField], s[hourField], s[minuteField], 0, 0, time.UTC)
}

// exists is false of 30 February, of 25:00, and before 1970.
func (s stamp) exists() bool { return stampOf(s.clock()) == s && s[yearField] >= 1970 }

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

// startOf returns the beginning of the stamp's year, month, day, hour or minute.
func (s stamp) startOf(field int) stamp {
	least := stamp{monthField: 1, dayField: 1}
	copy(s[field+1:], least[field+1:])
	return s
}

// step moves a field by some units, and leaves the finer fields as they are.
func (s stamp) step(field, units int) stamp {
	moved := s.startOf(field)
	moved[field] += units
	moved = stampOf(moved.clock())
	copy(moved[field+1:], s[field+1:])
	return moved
}

//nolint:staticcheck // LSF's sentence
var errBadTime = errors.New("Bad time specification; want [[[year:]month:]day:]hour:minute, such as 20:30")

// parseFuture reads [[[year:]month:]day:]hour:minute as the next time that fits, counting the present minute.
func parseFuture(value string, now time.Time) (time.Time, error) {
	numbers, s := strings.Split(value, ":"), stampOf(now)
	first := len(s) - len(numbers)
	if len(numbers) < 2 || !s.fill(first, numbers) {
		return now, errBadTime
	}
	thisMinute := now.Truncate(time.Minute)
	if first == yearField {
		return zone.Next(s.clock(), thisMinute), either(s.exists(), nil, errBadTime)
	}
	for steps := range mostSteps {
		later := s.step(first-1, steps)
		at := zone.Next(later.clock(), thisMinute)
		if later.exists() && !at.Before(thisMinute) {
			return at, nil
		}
	}
	return now, errBadTime
}
