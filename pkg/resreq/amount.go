package resreq

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Unit is a unit of memory, as a power of 1024 above the MB. The zero Unit is MB.
type Unit int

// KB is the unit of the limits that LSF_UNIT_FOR_LIMITS does not govern.
const KB Unit = -1

const unitLetters = "KMGTPE"

// ParseUnit reads KB, MB, GB, TB, PB or EB, with or without the B.
func ParseUnit(s string) (Unit, error) {
	letter := strings.TrimSuffix(strings.ToUpper(s), "B")
	i := strings.Index(unitLetters, letter)
	if len(letter) != 1 || i < 0 {
		return 0, errors.New("no such unit; want KB, MB, GB, TB, PB or EB")
	}
	return Unit(i - 1), nil
}

func (u Unit) String() string { return unitLetters[u+1:u+2] + "B" }

// MiB returns the size of the unit.
func (u Unit) MiB() float64 { return math.Pow(1024, float64(u)) }

// of returns the MiB in a bare amount of a resource. As in LSF, tmp and a GPU's memory are always in MB.
func (u Unit) of(resource string) float64 {
	if strings.HasSuffix(resource, "tmp") || isGPUMemory(resource) {
		return 1
	}
	return u.MiB()
}

// ParseMemory reads an amount such as 512, 1.5G or 4GB, and returns it in MiB.
func ParseMemory(s string, unit Unit) (float64, error) {
	suffix := strings.TrimLeft(s, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(s, suffix), 64)
	if err == nil && suffix != "" {
		unit, err = ParseUnit(strings.TrimSpace(suffix))
	}
	if err != nil {
		return 0, errors.New("not an amount of memory; want a number with an optional unit, such as 512 or 4GB")
	}
	if n *= unit.MiB(); n > 1<<40 {
		return 0, errors.New("too much memory; the most is 1EB")
	}
	return n, nil
}

func parseMiB(s string, unit Unit) (int64, error) {
	mib, err := ParseMemory(s, unit)
	return int64(math.Ceil(mib)), err
}

// ParseAmount reads an amount of a resource, in the units of Usage.
func (s Site) ParseAmount(resource, amount string) (int64, error) {
	switch {
	case resource == "tmp":
		return parseMiB(amount, 0)
	case IsMemory(resource):
		return parseMiB(amount, s.Unit)
	}
	return ParseThousandths(amount)
}

// ParseThousandths reads an amount of a site's resource.
func ParseThousandths(s string) (int64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || strings.Trim(s, "0123456789.") != "" || n > 1e9 {
		return 0, errors.New("want a number from 0 to 1000000000")
	}
	return int64(math.Round(n * 1000)), nil
}

// The bounds of counts in a request.
const (
	MaxGPUs  = 1024
	MaxTasks = 1 << 20
)

// parseCount also takes the form 2.00, in which LSF prints counts.
func parseCount(s string, most int) (int, error) {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(s), ".")
	n, err := strconv.Atoi(whole)
	if err != nil || n < 1 || n > most || strings.Trim(fraction, "0") != "" {
		return 0, fmt.Errorf("want a whole number from 1 to %d", most)
	}
	return n, nil
}

func parseTile(s string, most int) (int, error) {
	if strings.Trim(s, `'"`) == "!" {
		return Even, nil
	}
	n, err := parseCount(s, most)
	if err != nil {
		return 0, fmt.Errorf("%w, or '!'", err)
	}
	return n, nil
}
