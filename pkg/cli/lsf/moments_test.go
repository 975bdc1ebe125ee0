package lsf

import (
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zone files

	"basalt/pkg/api"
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
		"12/20,": "2026-12-20 00:00,", "12/20": "2026-12-20 00:00,2026-12-21 00:00", "12/": "2026-12-01 00:00,2027-01-01 00:00",
		"12/1,12/31": "2026-12-01 00:00,2027-01-01 00:00", "2026/12/1,12/31": "2026-12-01 00:00,2027-01-01 00:00",
		"12/20,2/5": "2026-12-20 00:00,2027-02-06 00:00", "1/1,12/31": "2027-01-01 00:00,2028-01-01 00:00", "2/29,": "2024-02-29 00:00,",
		",12/20": ",2026-12-21 00:00", ",2/5": ",2027-02-06 00:00", "22:00,": "2027-01-30 22:00,",
		"9:00,17:00": "2027-01-31 09:00,2027-01-31 17:01", ".-2/,": "2026-11-30 12:30,", "2028/1/1,": "2028-01-01 00:00,",
		"8,1": "refused", "13/1,": "refused", "yesterday": "refused", "2027-01-01,": "refused", "/": "refused",
	} {
		p, err := parsePeriod(written, present)
		if got := either(err == nil, show(p.From)+","+show(p.Before), "refused"); got != want {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
}

func TestTimesAroundSummerTime(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	const layout = "2006-01-02 15:04 -07"
	for _, tc := range []struct{ name, now, future, period, want string }{
		{"a skipped time moves on", "2030-03-09 22:00 -05", "2:30", "", "2030-03-10 03:30 -04"},
		{"even when 2:30 would have passed", "2030-03-10 03:10 -04", "2:30", "", "2030-03-10 03:30 -04"},
		{"a repeated time is the first", "2030-11-03 00:10 -04", "1:30", "", "2030-11-03 01:30 -04"},
		{"or the second, once the first has passed", "2030-11-03 01:45 -04", "1:30", "", "2030-11-03 01:30 -05"},
		{"a repeated hour is both", "2030-11-04 12:00 -05", "", "3/1:", "2030-11-03 01:00 -04,2030-11-03 02:00 -05"},
		{"an hour ago is sixty minutes", "2030-11-03 01:30 -05", "", ".-1:", "2030-11-03 01:30 -04,2030-11-03 01:31 -04"},
		{"a day ago is the same time of day", "2030-03-10 12:00 -04", "", ".-1", "2030-03-09 12:00 -05,2030-03-09 12:01 -05"},
	} {
		now, err := time.Parse(layout, tc.now)
		if err != nil {
			t.Fatal(err)
		}
		at, err := parseFuture(tc.future, now.In(newYork))
		got := at.Format(layout)
		if tc.period != "" {
			var p api.Period
			p, err = parsePeriod(tc.period, now.In(newYork))
			got = p.From.Local().In(newYork).Format(layout) + "," + p.Before.Local().In(newYork).Format(layout)
		}
		if err != nil || got != tc.want {
			t.Errorf("%s: got %s, want %s: %v", tc.name, got, tc.want, err)
		}
	}
}
