package master

import (
	"context"
	"time"

	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// doors is the web page, the JSON API and the metrics of one master.
type doors struct{}

func newDoors() *doors { return &doors{} }

func doorMethods() map[string]method { return nil }

// openDoors serves until ctx ends.
func (m *master) openDoors(context.Context) error { return nil }

// applied runs on raft's goroutine, so it only wakes others.
func (d *doors) applied(_ uint64, _, _ *state.State, _ state.Changes) {}

// planned is told of each pass of the scheduler.
func (d *doors) planned(time.Duration, *sched.Plan) {}
