package job

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// SignalNames returns Linux's signals, of which the first is number 1.
func SignalNames() []string {
	return strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP " +
		"TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS")
}

// ParseSignal reads a signal's name or number.
func ParseSignal(s string) (int, error) {
	if i := slices.Index(SignalNames(), strings.TrimPrefix(strings.ToUpper(s), "SIG")); i >= 0 {
		return i + 1, nil
	}
	if n, err := strconv.Atoi(s); err == nil && n >= 1 && n <= 64 {
		return n, nil
	}
	return 0, errors.New("no such signal; bkill -l lists them")
}

// SignalName returns a signal's name, or else its number.
func SignalName(number int) string {
	if names := SignalNames(); number >= 1 && number <= len(names) {
		return names[number-1]
	}
	return strconv.Itoa(number)
}
