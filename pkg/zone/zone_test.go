package zone

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const (
	eastern  = "EST5EDT,M3.2.0,M11.1.0"
	central  = "CET-1CEST,M3.5.0,M10.5.0/3"
	lordHowe = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"
	layout   = "2006-01-02 15:04"
)

func mustLoad(t *testing.T, rule string) *time.Location {
	t.Helper()
	location, err := load(rule)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func TestMoments(t *testing.T) {
	for _, tc := range []struct{ name, rule, clock, first, last string }{
		{"a fixed offset", "JST-9", "2030-01-05 20:00", "20:00 +0900", "20:00 +0900"},
		{"minutes in the offset", "<+0545>-5:45", "2030-01-05 20:00", "20:00 +0545", "20:00 +0545"},
		{"an offset counts westward", "UTC+3", "2030-01-05 20:00", "20:00 -0300", "20:00 -0300"},
		{"summer", central, "2030-07-01 12:00", "12:00 +0200", "12:00 +0200"},
		{"the gap in the west", eastern, "2030-03-10 02:30", "03:30 -0400", "03:30 -0400"},
		{"the gap in the east", central, "2030-03-31 02:30", "03:30 +0200", "03:30 +0200"},
		{"a gap of half an hour", lordHowe, "2030-10-06 02:15", "02:45 +1100", "02:45 +1100"},
		{"the repeated hour in the west", eastern, "2030-11-03 01:30", "01:30 -0400", "01:30 -0500"},
		{"the repeated hour in the east", central, "2030-10-27 02:30", "02:30 +0200", "02:30 +0100"},
		{"just after it", eastern, "2030-11-03 02:00", "02:00 -0500", "02:00 -0500"},
	} {
		clock, err := time.Parse(layout, tc.clock)
		if err != nil {
			t.Fatal(err)
		}
		first, last := Moments(clock, mustLoad(t, tc.rule))
		if first.Format("15:04 -0700") != tc.first || last.Format("15:04 -0700") != tc.last {
			t.Errorf("%s: got %v and %v, want %s and %s", tc.name, first, last, tc.first, tc.last)
		}
	}
}

func TestEveryMomentIsFoundFromItsClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, rule := range []string{eastern, central, lordHowe} {
		location := mustLoad(t, rule)
		for range 50000 {
			at := time.Unix(random.Int64N(1<<32), 0).In(location)
			if got := Next(Clock(at), at); !got.Equal(at) {
				t.Fatalf("%s: got %v, want %v", rule, got, at)
			}
		}
	}
}

func TestUnknownZonesAreErrors(t *testing.T) {
	for _, value := range []string{"Asia/Tokio", "JST", "J-9", "EST5EDT,M13.1.0,M11.1.0", "JST-9 ", "/no/such/file"} {
		if _, err := load(value); err == nil {
			t.Errorf("%q is accepted", value)
		}
	}
}

func TestZoneInTZDIR(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TZDIR", dir)
	if err := os.WriteFile(filepath.Join(dir, "Lab"), fileOfRule("LAB-2"), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := time.Unix(0, 0).In(mustLoad(t, "Lab")).Format("15:04 MST"); got != "02:00 LAB" {
		t.Errorf("got %s", got)
	}
}
