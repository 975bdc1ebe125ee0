package api

import (
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Limits lists the limits with what is used of them.
const Limits Method[None, LimitList] = "limits"

// LimitList is every limit, in the order of conf.Meter's numbers.
type LimitList struct {
	Limits []conf.Limit `cbor:"1,keyasint,omitempty"`
	Uses   []LimitUse   `cbor:"2,keyasint,omitempty"` // of the meters that are not at zero, in order
	Unit   resreq.Unit  `cbor:"3,keyasint,omitempty"`
}

// LimitUse is one meter, with an amount for each of its limit's caps.
type LimitUse struct {
	Meter conf.Meter `cbor:"1,keyasint,omitempty"`
	Used  []int64    `cbor:"2,keyasint,omitempty"`
	Most  []int64    `cbor:"3,keyasint,omitempty"`
}

// ShareInfo is one account of a fair-share queue. Times are in milliseconds, as decayed.
type ShareInfo struct {
	Share    conf.Share `cbor:"1,keyasint,omitempty"` // named by its whole path
	Priority float64    `cbor:"2,keyasint,omitempty"`
	Started  int        `cbor:"3,keyasint,omitempty"` // slots
	Reserved int        `cbor:"4,keyasint,omitempty"`
	CPUTime  int64      `cbor:"5,keyasint,omitempty"`
	RunTime  int64      `cbor:"6,keyasint,omitempty"`
	GPUTime  int64      `cbor:"7,keyasint,omitempty"` // of whole GPUs, of which a slice is a seventh
}

// Plan is where and when a pending job is expected to start.
type Plan struct {
	Where    string    `cbor:"1,keyasint,omitempty"`
	Start    job.Time  `cbor:"2,keyasint,omitempty"` // 0 if that is not known
	Reserved bool      `cbor:"3,keyasint,omitempty"` // the place is kept for it
	Blockers []job.Key `cbor:"4,keyasint,omitempty"` // the jobs that must end first
}

// GPUReservation says that all or part of a GPU is kept for a pending job.
type GPUReservation struct {
	Job job.Key `cbor:"1,keyasint,omitempty"`
	GPU string  `cbor:"2,keyasint,omitempty"` // UUID
}
