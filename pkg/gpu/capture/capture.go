// Package capture is the file in which basalt doctor --capture records what NVML says
// of a host. Package gpu fills it in, and package sim simulates the host from it.
package capture

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"basalt/pkg/mig"
)

// Version is the latest version of the file. A field never gets a new meaning, and a new field needs a new version.
const Version = 1

// Host is a whole capture.
type Host struct {
	Version int    `json:"basalt_capture"`
	Name    string `json:"host"`
	Taken   string `json:"taken"`
	Build   string `json:"build"`
	Driver  string `json:"driver"`
	CUDA    int    `json:"cuda"`              // as NVML gives it: 12040 is 12.4
	Missing string `json:"missing,omitempty"` // why some GPUs are not listed
	GPUs    []GPU  `json:"gpus"`
}

// Mode is a GPU's MIG mode.
type Mode string

// The modes.
const (
	On          Mode = "on"
	Off         Mode = "off"
	Unsupported Mode = "unsupported"
)

// GPU is one physical GPU.
type GPU struct {
	Index      int        `json:"index"`
	Minor      int        `json:"minor"`
	UUID       string     `json:"uuid"`
	Product    string     `json:"product"`
	Capability [2]int     `json:"capability"` // zero if unknown
	MemoryMiB  int64      `json:"memory_mib"`
	NUMANode   int        `json:"numa_node"` // -1 if unknown
	CPUs       []int      `json:"cpus,omitempty"`
	Links      []int      `json:"nvlink_peers,omitempty"` // by index
	Persistent bool       `json:"persistent"`
	Fault      string     `json:"fault,omitempty"` // for the reader; it is not simulated
	MIG        Mode       `json:"mig"`
	Profiles   []Profile  `json:"profiles,omitempty"`
	Instances  []Instance `json:"instances,omitempty"`
}

// Profile is a shape of GPU instance.
type Profile struct {
	Name      string `json:"name"`
	Index     int    `json:"index"` // by which NVML looks it up
	ID        uint32 `json:"id"`
	Slices    int    `json:"slices"`
	SMs       uint32 `json:"sms"`
	MemoryMiB int64  `json:"memory_mib"`
	MaxCount  int    `json:"max_count"`
	Span      int    `json:"span"`
	Starts    []int  `json:"starts"`
}

// Instance is a GPU instance that exists.
type Instance struct {
	ID       uint32    `json:"id"`
	Profile  uint32    `json:"profile_id"`
	Start    int       `json:"start"`
	Computes []Compute `json:"computes,omitempty"`
	// NVML tells these only of an instance that exists.
	ComputeProfiles []ComputeProfile `json:"compute_profiles,omitempty"`
}

// Compute is a compute instance that exists.
type Compute struct {
	ID      uint32 `json:"id"`
	Profile uint32 `json:"profile_id"`
	Slices  int    `json:"slices"`
	Start   int    `json:"start"`
	Span    int    `json:"span"` // 0 if the driver does not tell the placement
	UUID    string `json:"uuid"`
}

// ComputeProfile is a shape of compute instance.
type ComputeProfile struct {
	Index    int    `json:"index"`
	ID       uint32 `json:"id"`
	Slices   int    `json:"slices"`
	SMs      uint32 `json:"sms"`
	MaxCount int    `json:"max_count"`
}

// Geometry returns the GPU's profiles as the scheduler knows them.
func (g *GPU) Geometry() []mig.Profile {
	var profiles []mig.Profile
	for _, p := range g.Profiles {
		profiles = append(profiles, mig.Profile{
			ID: p.ID, Name: p.Name, Slices: p.Slices, Span: p.Span, Starts: p.Starts, MemoryMiB: p.MemoryMiB, MaxCount: p.MaxCount,
		})
	}
	return profiles
}

// SameShape reports whether two instances differ at most in the IDs and UUIDs that a driver gave them.
func (in Instance) SameShape(other Instance) bool {
	if in.Profile != other.Profile || in.Start != other.Start || len(in.Computes) != len(other.Computes) {
		return false
	}
	for _, a := range in.Computes {
		if !slices.ContainsFunc(other.Computes, func(b Compute) bool { return a.Profile == b.Profile && a.Start == b.Start }) {
			return false
		}
	}
	return true
}

// Encode returns the file: indented JSON, with each list of numbers on one line.
func (h *Host) Encode() ([]byte, error) {
	content, err := json.MarshalIndent(h, "", "  ")
	if err != nil {
		return nil, err
	}
	numbers := regexp.MustCompile(`\[\n[\d,\s]+\]`)
	return numbers.ReplaceAllFunc(append(content, '\n'), func(list []byte) []byte {
		items := strings.Fields(string(list[1 : len(list)-1]))
		return []byte("[" + strings.Join(items, " ") + "]")
	}), nil
}
