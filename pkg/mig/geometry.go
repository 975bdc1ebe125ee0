// Package mig describes the geometry of Multi-Instance GPUs: the sizes that can
// be asked for, the places where an instance can stand, and what a choice of
// place costs. It is pure. Package gpu makes the hardware match.
package mig

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// Mask is a set of one GPU's memory slices.
type Mask uint16

// MaxSlices is how many slices a Mask holds.
const MaxSlices = 16

// Profile is a shape of GPU instance that a GPU offers.
type Profile struct {
	ID        uint32 `cbor:"1,keyasint,omitempty"` // NVML's profile ID, which is not its index
	Name      string `cbor:"2,keyasint,omitempty"` // such as 3g.40gb or 1g.10gb+me
	Slices    int    `cbor:"3,keyasint,omitempty"` // compute slices
	Span      int    `cbor:"4,keyasint,omitempty"` // memory slices
	Starts    []int  `cbor:"5,keyasint,omitempty"` // legal first memory slices
	MemoryMiB int64  `cbor:"6,keyasint,omitempty"`
	MaxCount  int    `cbor:"7,keyasint,omitempty"`
}

// SameProfiles reports whether two lists say the same. Snapshots leave out what it takes for a repeat, so it must compare every field.
func SameProfiles(a, b []Profile) bool {
	return slices.EqualFunc(a, b, func(p, q Profile) bool {
		return p.ID == q.ID && p.Name == q.Name && p.Slices == q.Slices && p.Span == q.Span && slices.Equal(p.Starts, q.Starts) &&
			p.MemoryMiB == q.MemoryMiB && p.MaxCount == q.MaxCount
	})
}

// Place is where a GPU instance stands, or would.
type Place struct {
	Profile uint32 `cbor:"1,keyasint,omitempty"`
	Slices  int    `cbor:"2,keyasint,omitempty"`
	Start   int    `cbor:"3,keyasint,omitempty"`
	Span    int    `cbor:"4,keyasint,omitempty"`
}

// Instance is a GPU instance that exists.
type Instance struct {
	ID       uint32    `cbor:"1,keyasint,omitempty"`
	Place    Place     `cbor:"2,keyasint,omitempty"`
	Computes []Compute `cbor:"3,keyasint,omitempty"`
}

// Compute is a compute instance that exists: the device that a job sees.
type Compute struct {
	ID     uint32 `cbor:"1,keyasint,omitempty"`
	Slices int    `cbor:"2,keyasint,omitempty"`
	Start  int    `cbor:"3,keyasint,omitempty"` // first compute slice within its GPU instance
	UUID   string `cbor:"4,keyasint,omitempty"`
}

// At returns the place of this profile that begins at start.
func (p Profile) At(start int) Place {
	return Place{Profile: p.ID, Slices: p.Slices, Start: start, Span: p.Span}
}

// Allows reports whether at is one of the profile's legal places.
func (p Profile) Allows(at Place) bool {
	return at == p.At(at.Start) && slices.Contains(p.Starts, at.Start)
}

// Plain reports whether the profile has no suffix such as +me.
func (p Profile) Plain() bool { return strings.HasSuffix(p.Name, "gb") }

// Media reports whether the profile takes the media engines, of which a GPU has one set.
func (p Profile) Media() bool { return strings.Contains(p.Name, "+me") }

// Suffix returns what follows the memory in the profile's name, such as +me.
func (p Profile) Suffix() string {
	_, suffix, _ := strings.Cut(p.Name, "gb")
	return suffix
}

// AllMedia reports whether the profile takes every media engine, even those that a plain profile would get.
func (p Profile) AllMedia() bool { return strings.HasSuffix(p.Name, "+me.all") }

// Excludes reports whether instances of two profiles cannot stand on one GPU, wherever they are placed.
// Beside a +me.all, only a -me can.
func (p Profile) Excludes(q Profile) bool {
	starves := func(a, b Profile) bool {
		return a.AllMedia() && !strings.HasSuffix(b.Name, "-me")
	}
	return p.Media() && q.Media() || starves(p, q) || starves(q, p)
}

// Unit returns how many of the driver's placement units make one memory slice: 1, or 3 on an RTX PRO 6000.
func Unit(profiles []Profile) int {
	unit := 0
	for _, p := range profiles {
		if unit == 0 || p.Span < unit {
			unit = p.Span
		}
	}
	return max(unit, 1)
}

// ComputeSlices returns how many a GPU with these profiles has.
func ComputeSlices(profiles []Profile) (count int) {
	for _, p := range profiles {
		count = max(count, p.Slices)
	}
	return count
}

// Mask returns the memory slices that the place covers.
func (p Place) Mask() Mask { return (1<<p.Span - 1) << p.Start }

func (p Place) String() string { return fmt.Sprintf("%dg@%d", p.Slices, p.Start) }

// Find returns the profile with that ID, or the zero Profile, which allows no place.
func Find(profiles []Profile, id uint32) Profile {
	if i := slices.IndexFunc(profiles, func(p Profile) bool { return p.ID == id }); i >= 0 {
		return profiles[i]
	}
	return Profile{}
}

// ProfileName builds NVIDIA's name for a profile, less any suffix: its share of
// the GPU's memory is rounded up to eighths.
func ProfileName(computeSlices int, memoryMiB, totalMiB int64) string {
	share := math.Ceil(8*float64(memoryMiB)/float64(totalMiB)) / 8
	return fmt.Sprintf("%dg.%.0fgb", computeSlices, math.Round(share*math.Ceil(float64(totalMiB)/1024)))
}

// Loss measures the choices that taking at removes from a GPU whose used slices
// are taken: the free places that it overlaps, weighted by their size.
func Loss(profiles []Profile, used Mask, at Place) int {
	loss := 0
	for _, p := range profiles {
		if !p.Plain() {
			continue
		}
		for _, start := range p.Starts {
			if m := p.At(start).Mask(); m&used == 0 && m&at.Mask() != 0 {
				loss += p.Span
			}
		}
	}
	return loss
}

// UsualPlaces returns the places of the most frugal plain profile of each size: those that a request by size takes.
func UsualPlaces(profiles []Profile) (places []Place) {
	for _, p := range profiles {
		if p.Plain() && !slices.ContainsFunc(profiles, func(other Profile) bool { return other.Slices == p.Slices && other.Span < p.Span && other.Plain() }) {
			for _, start := range p.Starts {
				places = append(places, p.At(start))
			}
		}
	}
	return places
}

// WouldFit reports whether a GPU has enough free slices for p, wherever they are.
// Its last memory slice may have no compute slice, and then counts for memory alone.
func (p Profile) WouldFit(profiles []Profile, used Mask) bool {
	unit, memory := Unit(profiles), 0
	for _, other := range profiles {
		memory = max(memory, other.Span)
	}
	free := func(n int) int { return bits.OnesCount16(uint16(Place{Span: n}.Mask() &^ used)) }
	return free(ComputeSlices(profiles)*unit) >= p.Slices*unit && free(memory) >= p.Span
}

// Refusal is an instance that a GPU lists, and that its driver will not make.
type Refusal struct {
	Place Place  `cbor:"1,keyasint,omitempty"`
	CI    int    `cbor:"2,keyasint,omitempty"` // the size of the compute instance; 0 if the GPU instance itself is refused
	Most  int    `cbor:"3,keyasint,omitempty"` // how many of that size the driver does make there
	Why   string `cbor:"4,keyasint,omitempty"` // in the driver's words
}

// Limits reports whether the refusal bears on compute instances of that size in its place.
func (r Refusal) Limits(ci int) bool { return r.CI == 0 || r.CI == ci }
