package state

import (
	"strings"
	"testing"

	"basalt/pkg/host"
)

func stepTo(s *State, to host.RebootStage) {
	s.Do(2, Command{Reboot: &RebootStep{Hosts: []string{"h"}, From: []host.RebootStage{s.Host("h").Stage()}, To: host.Reboot{Stage: to, Trouble: "why"}}})
}

func TestAHostThatHasLostMIGModeIsNotBackAndStaysClosed(t *testing.T) {
	s := oneHost()
	boot := func(id string, mig bool) {
		s.Do(2, Command{Report: &Report{Host: "h", Inventory: &host.Inventory{Boot: id, GPUs: []host.GPU{{UUID: "g", MIG: mig}}}}})
	}
	boot("first", true)
	stepTo(s, host.Rebooting)
	if boot("second", false); !strings.Contains(s.Host("h").Awaited(true), "on for 0 of 1") {
		t.Errorf("it waits for %q", s.Host("h").Awaited(true))
	}
	for _, stage := range []host.RebootStage{host.Failed, host.Queued, host.Halted, host.Queued, ""} {
		if stepTo(s, stage); !s.Host("h").Shut() {
			t.Errorf("the step to %q has opened it", stage)
		}
	}
}

func TestARestoreNeitherRevivesNorDropsARollOut(t *testing.T) {
	for _, tc := range []struct {
		backup, now, want host.RebootStage
		current           bool
	}{{host.Queued, "", "", true}, {"", host.Rebooting, host.Rebooting, true}, {host.Queued, "", host.Halted, false}} {
		backup, now := oneHost(), oneHost()
		stepTo(backup, tc.backup)
		stepTo(now, tc.now)
		if _, err := backup.Resume(Restart{Config: now.Config, Earlier: now, Current: tc.current}); err != nil || backup.Host("h").Stage() != tc.want {
			t.Errorf("%+v ends as %q, %v", tc, backup.Host("h").Stage(), err)
		}
	}
}
