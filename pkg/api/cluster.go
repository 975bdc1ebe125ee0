package api

import (
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// The calls about the cluster.
const (
	Identify    Method[None, Identity]        = "identify"
	Hosts       Method[[]string, HostList]    = "hosts"
	Queues      Method[[]string, []QueueInfo] = "queues"
	Flip        Method[Switch, []string]      = "switch"
	Reconfigure Method[None, conf.Problems]   = "reconfigure"
)

// Identity names the cluster and its leader.
type Identity struct {
	Cluster string `cbor:"1,keyasint,omitempty"`
	Leader  string `cbor:"2,keyasint,omitempty"`
}

// HostList is hosts by name.
type HostList struct {
	Hosts  []HostInfo  `cbor:"1,keyasint,omitempty"`
	Policy conf.Policy `cbor:"2,keyasint,omitempty"`
}

// HostInfo is a host as the leader sees it.
type HostInfo struct {
	Conf        conf.Host       `cbor:"1,keyasint,omitempty"`
	Up          bool            `cbor:"2,keyasint,omitempty"`
	Closed      bool            `cbor:"3,keyasint,omitempty"`
	Comment     string          `cbor:"4,keyasint,omitempty"`
	Slots       int             `cbor:"5,keyasint,omitempty"`
	UsedSlots   int             `cbor:"6,keyasint,omitempty"`
	ReservedMiB int64           `cbor:"7,keyasint,omitempty"`
	Inventory   *host.Inventory `cbor:"8,keyasint,omitempty"` // nil if the host has never reported
	Load        *host.Load      `cbor:"9,keyasint,omitempty"` // nil unless it is up
	Holds       []Hold          `cbor:"10,keyasint,omitempty"`
}

// Hold is one job's grant on a host.
type Hold struct {
	Job              job.ID       `cbor:"1,keyasint,omitempty"`
	User             string       `cbor:"2,keyasint,omitempty"`
	Grant            job.Grant    `cbor:"3,keyasint,omitempty"`
	Shares           bool         `cbor:"4,keyasint,omitempty"`
	ReservedMiB      int64        `cbor:"5,keyasint,omitempty"`
	Devices          []job.Device `cbor:"6,keyasint,omitempty"` // empty until the job has started
	ExclusiveProcess bool         `cbor:"7,keyasint,omitempty"`
}

// QueueInfo is a queue with its switches. The counters count slots.
type QueueInfo struct {
	Conf     conf.Queue `cbor:"1,keyasint,omitempty"`
	Default  bool       `cbor:"2,keyasint,omitempty"`
	Inactive bool       `cbor:"3,keyasint,omitempty"`
	Closed   bool       `cbor:"4,keyasint,omitempty"`
	Waiting  int        `cbor:"5,keyasint,omitempty"`
	Held     int        `cbor:"6,keyasint,omitempty"`
	Running  int        `cbor:"7,keyasint,omitempty"`

	PendingJobs int `cbor:"8,keyasint,omitempty"`
}

// AllNames as the one name in a Switch stands for every host or queue.
const AllNames = "all"

// Switch turns an administrator's switch. With no names it concerns the
// caller's host or the default queues. The result is the names that it reached.
type Switch struct {
	Switch  conf.Switch `cbor:"1,keyasint,omitempty"`
	On      bool        `cbor:"2,keyasint,omitempty"`
	Names   []string    `cbor:"3,keyasint,omitempty"`
	Comment string      `cbor:"4,keyasint,omitempty"`
}
