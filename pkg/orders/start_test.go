package orders

import (
	"testing"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

func TestHowLongAPreemptedJobHas(t *testing.T) {
	delay := func(d time.Duration) conf.Profile { return conf.Profile{PreemptDelay: &d} }
	warning := func(d time.Duration) conf.Profile { return conf.Profile{WarnBefore: d} }
	for _, tc := range []struct {
		name       string
		own        time.Duration
		app, queue conf.Profile
		want       time.Duration
	}{
		{"a minute if nothing says", 0, conf.Profile{}, conf.Profile{}, time.Minute},
		{"its own -wt first", 5, delay(6), delay(7), 5},
		{"the application's delay before the queue's", 0, delay(6), delay(7), 6},
		{"any delay before a warning time", 0, warning(6), delay(7), 7},
		{"a delay of 0 counts", 0, warning(6), delay(0), 0},
		{"the application's warning time before the queue's", 0, warning(6), warning(7), 6},
		{"the queue's warning time", 0, conf.Profile{}, warning(7), 7},
	} {
		config := &conf.Config{Apps: []conf.App{{Name: "a", Profile: tc.app}}, Queues: []conf.Queue{{Name: "q", Profile: tc.queue}}}
		if got := graceOf(config, &job.Spec{App: "a", Queue: "q", Setup: &job.Setup{WarnBefore: tc.own}}); got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
