// Package zone reads TZ as the C library does, and finds the moments at which a zone's clocks show a time.
package zone

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// unknown is why Adopt could not make sense of TZ.
var unknown error

// Adopt makes time.Local follow TZ where Go would take UTC in silence: for a POSIX rule such as JST-9, and a zone in TZDIR.
// A program calls it first, before it has other goroutines.
func Adopt() {
	value := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if value == "" || time.Local.String() != "UTC" {
		return
	}
	location, err := load(value)
	if err != nil {
		unknown = err
		return
	}
	time.Local = location
}

// Now returns the present in the user's zone. It fails if TZ names none, since a time that the user writes would be misread.
func Now() (time.Time, error) { return time.Now(), unknown }

// load reads a TZ that is not among the system's zone files.
func load(value string) (*time.Location, error) {
	if slices.Contains([]string{"UTC", "UCT", "GMT", "Universal", "Zulu"}, strings.TrimPrefix(value, "Etc/")) {
		return time.UTC, nil
	}
	if dir := os.Getenv("TZDIR"); dir != "" {
		data, err := os.ReadFile(filepath.Join(dir, value))
		if err == nil {
			return time.LoadLocationFromTZData(value, data)
		}
	}
	location, err := time.LoadLocationFromTZData(value, fileOfRule(value))
	if err == nil {
		name, _ := time.Unix(0, 0).In(location).Zone()
		if name != "" { // the file's own zone has none, and counts only if the rule cannot be read
			return location, nil
		}
	}
	return nil, fmt.Errorf("TZ=%q is no time zone that this host knows; set one such as Asia/Tokyo or JST-9", value)
}

// fileOfRule returns a zone file (RFC 8536) that holds only a POSIX rule. Go reads such a rule nowhere else.
func fileOfRule(rule string) []byte {
	block := append([]byte("TZif2"), make([]byte, 15)...)
	for _, count := range []uint32{0, 0, 0, 0, 1, 1} { // one zone, and one byte of names
		block = binary.BigEndian.AppendUint32(block, count)
	}
	block = append(block, make([]byte, 6+1)...)
	return slices.Concat(block, block, []byte("\n"+rule+"\n"))
}

// Moments returns when a zone's clocks first and last show what clock shows in UTC. The two differ in the hour that is repeated
// when summer time ends. A time that is skipped when it begins moves on by the gap, so that 2:30 is 3:30.
func Moments(clock time.Time, in *time.Location) (first, last time.Time) {
	const beyondAnyOffset = 26 * time.Hour
	byOffsetAt := func(near time.Time) (at time.Time, shown bool) {
		_, assumed := near.In(in).Zone()
		at = clock.Add(-time.Duration(assumed) * time.Second).In(in)
		_, actual := at.Zone()
		return at, actual == assumed
	}
	first, firstShown := byOffsetAt(clock.Add(-beyondAnyOffset))
	last, lastShown := byOffsetAt(clock.Add(beyondAnyOffset))
	switch {
	case !lastShown:
		return first, first
	case !firstShown:
		return last, last
	}
	return first, last
}

// Next returns the first of Moments, unless that is before notBefore.
func Next(clock, notBefore time.Time) time.Time {
	first, last := Moments(clock, notBefore.Location())
	if first.Before(notBefore) {
		return last
	}
	return first
}

// Clock returns the time in UTC that reads as t does in its own zone. Days can be added to it without regard to summer time.
func Clock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.Add(time.Duration(offset) * time.Second).UTC()
}
