package mig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Size is the MIG device that a job asks for. The zero Size asks for a whole GPU.
type Size struct {
	GI      int    `cbor:"1,keyasint,omitempty"` // compute slices of the GPU instance
	CI      int    `cbor:"2,keyasint,omitempty"` // compute slices of each compute instance in it
	Profile string `cbor:"3,keyasint,omitempty"` // the profile's name, if one was given
}

// CISizes returns the compute instance sizes that a GPU instance of gi slices
// takes. It is a rule because NVML tells only once the instance exists.
func CISizes(gi int) []int {
	switch gi {
	case 1:
		return []int{1}
	case 2:
		return []int{1, 2}
	case 3:
		return []int{1, 2, 3}
	case 4:
		return []int{1, 2, 4}
	case 7:
		return []int{1, 2, 3, 4, 7}
	}
	return nil
}

// ParseSize reads GI, GI/CI or a profile name such as 3g.40gb or 1c.3g.40gb.
// As in LSF, a lone GI means GI/1.
func ParseSize(s string) (Size, error) {
	var size Size
	if s = strings.ToLower(s); strings.Contains(s, "g.") {
		size = parseName(s)
	} else if gi, ci, both := strings.Cut(s, "/"); both {
		size = Size{GI: number(gi), CI: number(ci)}
	} else {
		size = Size{GI: number(gi), CI: 1}
	}
	if !slices.Contains(CISizes(size.GI), size.CI) {
		return Size{}, errors.New("no such MIG size; the valid GI/CI pairs are " + validPairs() +
			", or give a profile name such as 3g.40gb")
	}
	return size, nil
}

func parseName(s string) Size {
	ci, name, split := strings.Cut(s, "c.")
	if !split {
		name = s
	}
	gi, rest, _ := strings.Cut(name, "g.")
	memory, suffix, sized := strings.Cut(rest, "gb")
	if !sized || number(memory) == 0 || !slices.Contains([]string{"", "+me", "+me.all", "-me", "+gfx"}, suffix) {
		return Size{}
	}
	if !split {
		ci = gi
	}
	return Size{GI: number(gi), CI: number(ci), Profile: name}
}

// number returns 0, which is no valid size, for anything but a small number.
func number(s string) int {
	n, err := strconv.ParseUint(strings.TrimSpace(s), 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

func validPairs() string {
	var pairs []string
	for gi := range 8 {
		for _, ci := range CISizes(gi) {
			pairs = append(pairs, Size{GI: gi, CI: ci}.String())
		}
	}
	return strings.Join(pairs, ", ")
}

// Whole reports whether s asks for a whole GPU.
func (s Size) Whole() bool { return s.GI == 0 }

func (s Size) String() string {
	switch {
	case s.Profile == "":
		return fmt.Sprintf("%d/%d", s.GI, s.CI)
	case s.CI == s.GI:
		return s.Profile
	}
	return fmt.Sprintf("%dc.%s", s.CI, s.Profile)
}

// Profiles returns those of a GPU's profiles that can serve s with at least
// memoryMiB, the most frugal first.
func (s Size) Profiles(offered []Profile, memoryMiB int64) []Profile {
	var fit []Profile
	for _, p := range offered {
		if p.Slices == s.GI && p.MemoryMiB >= memoryMiB && (s.Profile == "" || s.Profile == p.Name) {
			fit = append(fit, p)
		}
	}
	// Of two profiles with equal memory, the longer name has a suffix: an extra to leave for others.
	slices.SortStableFunc(fit, func(a, b Profile) int {
		return cmp.Or(cmp.Compare(a.MemoryMiB, b.MemoryMiB), len(a.Name)-len(b.Name))
	})
	return fit
}
