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

// MiB returns the size of the unit.
func (u Unit) MiB() float64 { return math.Pow(1024, float64(u)) }

// parseMemory reads an amount such as 512, 1.5G or 4GB, and rounds it up to MiB.
func parseMemory(s string, unit Unit) (int64, error) {
	suffix := strings.TrimLeft(s, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(s, suffix), 64)
	if err == nil && suffix != "" {
		unit, err = ParseUnit(strings.TrimSpace(suffix))
	}
	if err != nil {
		return 0, errors.New("not an amount of memory; want a number with an optional unit, such as 512 or 4GB")
	}
	mib := math.Ceil(n * unit.MiB())
	if mib > 1<<40 {
		return 0, errors.New("too much memory; the most is 1EB")
	}
	return int64(mib), nil
}

// MaxGPUs bounds the number in a GPU request.
const MaxGPUs = 1024

// parseCount also takes the form 2.00, in which LSF prints counts.
func parseCount(s string) (int, error) {
	whole, fraction, _ := strings.Cut(s, ".")
	n, err := strconv.Atoi(whole)
	if err != nil || n < 1 || n > MaxGPUs || strings.Trim(fraction, "0") != "" {
		return 0, fmt.Errorf("want a whole number from 1 to %d", MaxGPUs)
	}
	return n, nil
}
