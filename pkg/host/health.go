package host

import (
	"fmt"
	"slices"

	"basalt/pkg/text"
)

// XIDClass says what one of the driver's numbered errors means, and so what is done about it.
type XIDClass string

// The classes.
const (
	XIDApplication XIDClass = "a fault of the application"
	XIDContained   XIDClass = "a memory error that the GPU has contained"
	XIDNotice      XIDClass = "an event that needs no action now"
	XIDHardware    XIDClass = "a fault of the hardware"
	XIDUnlisted    XIDClass = "an error that Basalt has no rule for"
)

// ClassOfXID follows NVIDIA's Xid catalog.
func ClassOfXID(xid int) XIDClass {
	switch xid {
	case 8, 11, 13, 25, 31, 32, 39, 40, 41, 68, 69, 80:
		return XIDApplication
	case 94:
		return XIDContained
	case 43, 44, 45, 63, 92, 93, 121, 137, 154:
		return XIDNotice
	case 46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 144, 145, 146, 147, 148, 149, 150, 155, 156, 158:
		return XIDHardware
	}
	return XIDUnlisted
}

// Check is one step on the way from a PCI device to a job that runs on it.
type Check struct {
	Step    string  `cbor:"1,keyasint,omitempty"`
	Verdict Verdict `cbor:"2,keyasint,omitempty"`
	Finding string  `cbor:"3,keyasint,omitempty"`
	Remedy  string  `cbor:"4,keyasint,omitempty"`
}

// Verdict is how a Check came out.
type Verdict string

// The verdicts.
const (
	Fine    Verdict = "ok"
	Doubt   Verdict = "warning"
	Broken  Verdict = "broken"
	Nothing Verdict = "none" // there is nothing to check
)

// FirstBroken returns the step to mend first, or nil.
func FirstBroken(checks []Check) *Check {
	if i := slices.IndexFunc(checks, func(c Check) bool { return c.Verdict == Broken }); i >= 0 {
		return &checks[i]
	}
	return nil
}

// Report writes checks for people, and ends with the first broken step and its remedy.
func Report(checks []Check) (report string) {
	for _, c := range checks {
		if report += fmt.Sprintf("%-8s %-18s %s\n", c.Verdict, c.Step, text.Printable(c.Finding)); c.Remedy != "" {
			report += fmt.Sprintf("%28sRemedy: %s\n", "", text.Printable(c.Remedy))
		}
	}
	if c := FirstBroken(checks); c != nil {
		return report + text.Printable(fmt.Sprintf("The first broken step is %s: %s.", c.Step, c.Remedy)) + "\n"
	}
	return report + "Nothing is broken.\n"
}
