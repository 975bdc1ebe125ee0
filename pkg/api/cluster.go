package api

import (
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// The calls about the cluster.
const (
	Identify    Method[None, Identity]              = "identify"
	Hosts       Method[HostQuery, HostList]         = "hosts"
	Queues      Method[QueueQuery, []QueueInfo]     = "queues"
	Describe    Method[None, Description]           = "describe"
	Count       Method[Grouping, []Counted]         = "count"
	Flip        Method[Switch, []string]            = "switch"
	ChangeGPUs  Method[GPUChange, []host.GPUIntent] = "gpus"
	Reconfigure Method[None, conf.Problems]         = "reconfigure"
)

// Identity names the cluster and its leader.
type Identity struct {
	Cluster string `cbor:"1,keyasint,omitempty"`
	Leader  string `cbor:"2,keyasint,omitempty"`
}

// HostQuery asks for hosts.
type HostQuery struct {
	Names       []string `cbor:"1,keyasint,omitempty"` // of hosts or groups; empty means all
	Requirement string   `cbor:"2,keyasint,omitempty"` // whose select[] they must meet
}

// HostList is hosts by name.
type HostList struct {
	Hosts  []HostInfo       `cbor:"1,keyasint,omitempty"`
	Policy conf.Policy      `cbor:"2,keyasint,omitempty"`
	Shared []SharedResource `cbor:"3,keyasint,omitempty"`
}

// HostInfo is a host as the leader sees it.
type HostInfo struct {
	Conf          conf.Host        `cbor:"1,keyasint,omitempty"`
	Up            bool             `cbor:"2,keyasint,omitempty"`
	Closed        bool             `cbor:"3,keyasint,omitempty"`
	Comment       string           `cbor:"4,keyasint,omitempty"`
	Slots         int              `cbor:"5,keyasint,omitempty"`
	Used          job.Tally        `cbor:"6,keyasint,omitempty"` // in slots
	ReservedMiB   int64            `cbor:"7,keyasint,omitempty"`
	Inventory     *host.Inventory  `cbor:"8,keyasint,omitempty"` // nil if the host has never reported
	Load          *host.Load       `cbor:"9,keyasint,omitempty"` // nil unless it is up
	Holds         []Hold           `cbor:"10,keyasint,omitempty"`
	Modes         []host.GPUIntent `cbor:"11,keyasint,omitempty"`
	Exclusive     bool             `cbor:"12,keyasint,omitempty"`
	OutsideWindow bool             `cbor:"13,keyasint,omitempty"`
	Kept          []GPUReservation `cbor:"14,keyasint,omitempty"`
	UserSlots     *conf.Cap        `cbor:"15,keyasint,omitempty"` // JL/U
	Reboot        host.Reboot      `cbor:"20,keyasint,omitzero"`
	LeftoverGPUs  []string         `cbor:"27,keyasint,omitempty"` // by UUID: the processes of a job that has been removed still hold them
}

// Hold is one job's grant on a host.
type Hold struct {
	Job              job.Key      `cbor:"1,keyasint,omitempty"`
	User             string       `cbor:"2,keyasint,omitempty"`
	Grant            job.Grant    `cbor:"3,keyasint,omitempty"`
	Shares           bool         `cbor:"4,keyasint,omitempty"`
	ReservedMiB      int64        `cbor:"5,keyasint,omitempty"`
	Devices          []job.Device `cbor:"6,keyasint,omitempty"` // empty until the job has started
	ExclusiveProcess bool         `cbor:"7,keyasint,omitempty"`
	Suspended        bool         `cbor:"8,keyasint,omitempty"`
}

// SharedResource is one instance of a resource that hosts share. The amounts are thousandths.
type SharedResource struct {
	Resource string   `cbor:"1,keyasint,omitempty"`
	Total    int64    `cbor:"2,keyasint,omitempty"`
	Reserved int64    `cbor:"3,keyasint,omitempty"`
	Hosts    []string `cbor:"4,keyasint,omitempty"` // empty means all
}

// QueueQuery asks for queues.
type QueueQuery struct {
	Names  []string `cbor:"1,keyasint,omitempty"`
	Host   string   `cbor:"2,keyasint,omitempty"` // that they use
	User   string   `cbor:"3,keyasint,omitempty"` // who may submit
	Shares bool     `cbor:"4,keyasint,omitempty"` // list the fair-share accounts
	Hosts  bool     `cbor:"5,keyasint,omitempty"` // spell out Conf.Hosts
}

// QueueInfo is a queue with its switches.
type QueueInfo struct {
	Conf          conf.Queue                  `cbor:"1,keyasint,omitempty"`
	Default       bool                        `cbor:"2,keyasint,omitempty"`
	Inactive      bool                        `cbor:"3,keyasint,omitempty"`
	Closed        bool                        `cbor:"4,keyasint,omitempty"`
	OutsideWindow bool                        `cbor:"5,keyasint,omitempty"`
	Slots         job.Tally                   `cbor:"6,keyasint,omitempty"`
	PendingJobs   int                         `cbor:"7,keyasint,omitempty"`
	Limits        map[conf.LimitKey]*conf.Cap `cbor:"8,keyasint,omitempty"`
	Shares        []ShareInfo                 `cbor:"9,keyasint,omitempty"` // by name
	Preempts      []string                    `cbor:"10,keyasint,omitempty"`
}

// Description is the configuration in force, without its hosts and queues.
type Description struct {
	Config    conf.Config    `cbor:"1,keyasint,omitempty"`
	Settings  []conf.Setting `cbor:"2,keyasint,omitempty"` // of lsf.conf
	Leader    string         `cbor:"3,keyasint,omitempty"`
	Since     job.Time       `cbor:"4,keyasint,omitempty"` // when it began to lead
	Hosts     int            `cbor:"5,keyasint,omitempty"`
	Servers   int            `cbor:"6,keyasint,omitempty"`
	ServersUp int            `cbor:"7,keyasint,omitempty"`
	Slots     int            `cbor:"8,keyasint,omitempty"`
}

// Grouping is what unfinished jobs are counted by.
type Grouping string

// The groupings.
const (
	ByUser Grouping = "user"
	ByApp  Grouping = "app"
)

// Counted is the unfinished jobs of one user or application.
type Counted struct {
	Name   string    `cbor:"1,keyasint,omitempty"`
	Slots  job.Tally `cbor:"2,keyasint,omitempty"`
	Jobs   job.Tally `cbor:"3,keyasint,omitempty"`
	Caller bool      `cbor:"4,keyasint,omitempty"` // it is the caller, who is always listed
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

// GPUChange asks for a task on some GPUs. The result is what is now pending.
type GPUChange struct {
	Host    string       `cbor:"1,keyasint,omitempty"`
	GPUs    []int        `cbor:"2,keyasint,omitempty"` // empty means all
	On      bool         `cbor:"3,keyasint,omitempty"`
	Task    host.GPUTask `cbor:"4,keyasint,omitempty"`
	Comment string       `cbor:"5,keyasint,omitempty"` // with Close
}
