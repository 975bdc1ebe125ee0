package api

import (
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Survey sums up the GPUs of the whole cluster, and draws those of some hosts. The JSON API passes its result on as it is.
const Survey Method[SurveyQuery, GPUSurvey] = "survey"

// SurveyQuery chooses the hosts that are drawn.
type SurveyQuery struct {
	Match string  `cbor:"1,keyasint,omitempty" json:"match,omitempty" doc:"Draw the hosts whose name or GPU model holds this text, or on whose GPUs this user or job ID is"`
	Only  Concern `cbor:"2,keyasint,omitempty" json:"only,omitempty" doc:"Draw only the hosts that have this"`
	Skip  int     `cbor:"3,keyasint,omitempty" json:"skip,omitempty" doc:"Leave out so many of those first"`
	Limit int     `cbor:"4,keyasint,omitempty" json:"limit,omitempty" doc:"Draw at most so many; the default is all"`
	Waits bool    `cbor:"5,keyasint,omitempty" json:"-"`
}

// Concern is something that a host may have.
type Concern string

// The concerns.
const (
	WithTrouble  Concern = "trouble"
	WithIdle     Concern = "idle"
	WithStranded Concern = "stranded"
)

// SliceState is what some compute slices are doing.
type SliceState string

// The states. Spare is memory with no compute slice of its own.
const (
	SliceUsed        SliceState = "used"
	SliceIdle        SliceState = "idle"
	SliceReserved    SliceState = "reserved"
	SliceStranded    SliceState = "stranded"
	SliceUnavailable SliceState = "unavailable"
	SliceSpare       SliceState = "spare"
)

// Slices counts compute slices. A GPU that is not in MIG mode counts as seven.
type Slices struct {
	Used        int `cbor:"1,keyasint,omitempty" json:"used" doc:"Held by jobs"`
	Idle        int `cbor:"2,keyasint,omitempty" json:"idle" doc:"A job could have them now"`
	Reserved    int `cbor:"3,keyasint,omitempty" json:"reserved" doc:"Free, and kept for a pending job"`
	Stranded    int `cbor:"4,keyasint,omitempty" json:"stranded" doc:"Free and in order, but their memory is taken, no instance stands on them, or their host has no job slot left"`
	Unavailable int `cbor:"5,keyasint,omitempty" json:"unavailable" doc:"Free, on a GPU or host that is down, broken or closed"`
}

// Total counts those in any state.
func (s *Slices) Total() int { return s.Used + s.Idle + s.Reserved + s.Stranded + s.Unavailable }

// Add counts others too.
func (s *Slices) Add(more Slices) {
	*s = Slices{s.Used + more.Used, s.Idle + more.Idle, s.Reserved + more.Reserved, s.Stranded + more.Stranded, s.Unavailable + more.Unavailable}
}

// GPUSurvey is the cluster's GPUs.
type GPUSurvey struct {
	Slices  Slices              `cbor:"1,keyasint,omitempty" json:"slices"`
	Models  []ModelSum          `cbor:"2,keyasint,omitempty" json:"models,omitempty"`
	Users   map[string]int      `cbor:"3,keyasint,omitempty" json:"users,omitempty" doc:"The compute slices that each user holds"`
	Hosts   []HostSum           `cbor:"4,keyasint,omitempty" json:"hosts,omitempty" doc:"Every host that runs jobs"`
	Matched int                 `cbor:"5,keyasint,omitempty" json:"matched" doc:"How many hosts would be drawn without skip and limit"`
	Drawn   []HostMap           `cbor:"6,keyasint,omitempty" json:"drawn,omitempty"`
	Waits   map[string]job.Time `cbor:"7,keyasint,omitempty" json:"-"` // by queue: the earliest submission of a job that is next in its line
}

// ModelSum is the GPUs of one model.
type ModelSum struct {
	Model  string            `cbor:"1,keyasint,omitempty" json:"model"`
	GPUs   map[GPUStatus]int `cbor:"2,keyasint,omitempty" json:"gpus" doc:"How many have each status"`
	Slices Slices            `cbor:"3,keyasint,omitempty" json:"slices"`
	Room   map[string]int    `cbor:"4,keyasint,omitempty" json:"room,omitempty" doc:"How many of each MIG profile, or whole GPUs, would fit now if no other were asked for"`
}

// HostSum is a host in short.
type HostSum struct {
	Name      string     `cbor:"1,keyasint,omitempty" json:"name"`
	Status    HostStatus `cbor:"2,keyasint,omitempty" json:"status"`
	Trouble   bool       `cbor:"3,keyasint,omitempty" json:"trouble,omitempty" doc:"It or one of its GPUs is down, broken or closed by an administrator"`
	Slots     int        `cbor:"4,keyasint,omitempty" json:"slots"`
	UsedSlots int        `cbor:"5,keyasint,omitempty" json:"used_slots"`
	Slices    Slices     `cbor:"6,keyasint,omitempty" json:"slices"`
}

// HostMap is a host with each of its GPUs.
type HostMap struct {
	Host    HostSum  `cbor:"1,keyasint,omitempty" json:"host"`
	Problem string   `cbor:"2,keyasint,omitempty" json:"problem,omitempty"`
	GPUs    []GPUMap `cbor:"3,keyasint,omitempty" json:"gpus,omitempty"`
}

// GPUMap is a GPU as its slices.
type GPUMap struct {
	Index     int        `cbor:"1,keyasint,omitempty" json:"index"`
	UUID      string     `cbor:"2,keyasint,omitempty" json:"uuid"`
	Model     string     `cbor:"3,keyasint,omitempty" json:"model"`
	Status    GPUStatus  `cbor:"4,keyasint,omitempty" json:"status"`
	Problem   string     `cbor:"5,keyasint,omitempty" json:"problem,omitempty"`
	MIG       bool       `cbor:"6,keyasint,omitempty" json:"mig"`
	Simulated bool       `cbor:"7,keyasint,omitempty" json:"simulated,omitempty"`
	MemoryMiB int64      `cbor:"8,keyasint,omitempty" json:"memory_mib"`
	UsedMiB   *int64     `cbor:"9,keyasint,omitempty" json:"used_mib,omitempty"`
	Percent   *int64     `cbor:"10,keyasint,omitempty" json:"percent,omitempty" doc:"Utilisation now, where the driver gives it"`
	Celsius   *int64     `cbor:"11,keyasint,omitempty" json:"celsius,omitempty"`
	Slices    Slices     `cbor:"12,keyasint,omitempty" json:"slices"`
	Blocks    []BlockMap `cbor:"13,keyasint,omitempty" json:"blocks"`
}

// BlockMap is a run of memory slices in one state.
type BlockMap struct {
	Start   int        `cbor:"1,keyasint,omitempty" json:"start" doc:"The first memory slice"`
	Span    int        `cbor:"2,keyasint,omitempty" json:"span" doc:"Memory slices"`
	State   SliceState `cbor:"3,keyasint,omitempty" json:"state"`
	Profile string     `cbor:"4,keyasint,omitempty" json:"profile,omitempty" doc:"Of the GPU instance that stands there"`
	Jobs    []Holder   `cbor:"5,keyasint,omitempty" json:"jobs,omitempty" doc:"Those that hold it, or the one that it is kept for"`
}

// Holder is a job on a GPU.
type Holder struct {
	Job     string     `cbor:"1,keyasint,omitempty" json:"job" doc:"Such as 12, or 12[3]; empty if SECURE_JOB_INFO_LEVEL hides it"`
	User    string     `cbor:"2,keyasint,omitempty" json:"user"`
	Name    string     `cbor:"3,keyasint,omitempty" json:"name"`
	Status  job.Status `cbor:"4,keyasint,omitempty" json:"status"`
	Percent *int64     `cbor:"5,keyasint,omitempty" json:"percent,omitempty" doc:"Its mean utilisation of the block so far"`
	PeakMiB *int64     `cbor:"6,keyasint,omitempty" json:"peak_mib,omitempty"`
}

// Known returns nil for a reading that the driver does not give.
func Known(reading int64) *int64 {
	if reading == host.Unknown {
		return nil
	}
	return &reading
}

// Mean returns nil if there has been no reading.
func Mean(p job.Percentages) *int64 {
	if p.Count == 0 {
		return nil
	}
	return new(p.Sum / p.Count)
}
