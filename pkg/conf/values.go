package conf

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// ErrUnimplemented is what a setter returns for a key that it skips.
var ErrUnimplemented = errors.New("not implemented")

// errGuard is for a key that cannot be skipped.
var errGuard = errors.New("a restriction that is not implemented")

// warning is a setter's own words for a key that it skips.
type warning string

// IsWarning reports whether an error of Settings.Set leaves the setting usable.
func IsWarning(err error) bool { return errors.As(err, new(warning)) }

func (w warning) Error() string { return string(w) }

const (
	maxInt  = 1<<31 - 1
	maxName = 255
)

// alwaysSo takes a switch whose value says what Basalt does anyway.
func alwaysSo(value string, so bool) error {
	if asked := !so; setBool(&asked, value) != nil || asked != so {
		return ErrUnimplemented
	}
	return nil
}

// apply passes each setting to set, and reports what set refuses.
func (s source) apply(settings []setting, set func(key, value string) error) {
	for _, item := range settings {
		switch err := set(item.key, item.value); {
		case errors.Is(err, ErrUnimplemented), errors.Is(err, errGuard):
			s.unimplemented(item.line, item.key, errors.Is(err, errGuard))
		case IsWarning(err):
			s.warnf(item.line, "%v", err)
		case err != nil:
			s.errorf(item.line, "%s %q: %v", item.key, item.value, err)
		}
	}
}

// Each of these leaves *to alone if the value is bad.

func setBool(to *bool, value string) error {
	switch strings.ToLower(value) {
	case "y", "yes", "1":
		*to = true
	case "n", "no", "0":
		*to = false
	default:
		return errors.New("want Y or N")
	}
	return nil
}

func setInt(to *int, value string, least, most int) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return fmt.Errorf("want a whole number from %d to %d", least, most)
	}
	*to = n
	return nil
}

func setDuration(to *time.Duration, value string, unit time.Duration, least, most int) error {
	var n int
	if err := setInt(&n, value, least, most); err != nil {
		return err
	}
	*to = time.Duration(n) * unit
	return nil
}

func setPath(to *string, value string) error {
	if !path.IsAbs(value) {
		return errors.New("want an absolute path")
	}
	*to = value
	return nil
}

// setName keeps out what could not stand in a file name, a table or a host list.
func setName(to *string, value string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if value == "" || len(value) > maxName || value[0] == '.' || value[0] == '-' || strings.Trim(value, allowed) != "" {
		return fmt.Errorf("want one name made of letters, digits, dots, _ and -, of %d at most", maxName)
	}
	*to = value
	return nil
}

func setNames(to *[]string, value string) error {
	names := list(value)
	for i, name := range names {
		if err := setName(&names[i], name); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	*to = names
	return nil
}

// list splits names that are set apart by blanks or commas, in quotes or not.
func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t,\"'", r) })
}
