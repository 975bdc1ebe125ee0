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
	XIDConditional XIDClass = "a fault that may be the hardware's"
	XIDUnlisted    XIDClass = "an error that Basalt has no rule for"
)

// ClassOfXID follows NVIDIA's Xid catalog.
func ClassOfXID(xid int) XIDClass {
	switch xid {
	case 8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89,
		96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139:
		return XIDApplication
	case 94:
		return XIDContained
	case 14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 154, 157, 160, 161, 171, 172:
		return XIDNotice
	case 48, 109, 144, 145, 146, 147, 148, 149, 150:
		return XIDConditional
	case 46, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158:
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
