package lsf

import (
	"testing"
	"time"

	"basalt/pkg/job"
)

const minuteLayout = "2006-01-02 15:04"

var present = time.Date(2027, time.January, 31, 12, 30, 20, 0, time.UTC)

func TestTimesOfBsub(t *testing.T) {
	for written, want := range map[string]string{
		"13:00": "2027-01-31 13:00", "12:30": "2027-01-31 12:30", "12:29": "2027-02-01 12:29", "30:8:00": "2027-03-30 08:00",
		"1:1:0:0": "2028-01-01 00:00", "2:29:0:0": "2028-02-29 00:00", "2026:12:31:23:59": "2026-12-31 23:59",
		"12": "", "25:00": "", "2:30:0:0": "", "27:1:1:0:0": "", "1:2:3:4:5:6": "", "a:b": "", "-1:00": "",
	} {
		at, err := parseFuture(written, present)
		if got := either(err == nil, at.Format(minuteLayout), ""); got != want {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
}

func TestTimeRanges(t *testing.T) {
	show := func(at job.Time) string { return either(at == 0, "", at.Local().UTC().Format(minuteLayout)) }
	for written, want := range map[string]string{
		"2026/10/22/09:00,": "2026-10-22 09:00,", ",1/5": ",2027-01-06 00:00", "2026/12/": "2026-12-01 00:00,2027-01-01 00:00",
		"1,8": "2027-01-01 00:00,2027-01-09 00:00", "/8": "2027-01-08 00:00,2027-01-09 00:00", "9:": "2027-01-31 09:00,2027-01-31 10:00",
		".-2,.": "2027-01-29 12:30,2027-01-31 12:30", ".-1:,": "2027-01-31 11:30,", ".-1/,": "2026-12-31 12:30,", "30/23:59,": "2027-01-30 23:59,",
		"8,1": "refused", "13/1,": "refused", "yesterday": "refused", "2027-01-01,": "refused", "/": "refused",
	} {
		p, err := parsePeriod(written, present)
		if got := either(err == nil, show(p.From)+","+show(p.Before), "refused"); got != want {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
}
