package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
)

// debugging is the options of lsadmin limdebug and badmin mbddebug.
type debugging struct {
	classes []api.DebugClass
	off     bool
}

func (d *debugging) options() []option.Option {
	known := []api.DebugClass{api.DebugAll, api.DebugCalls, api.DebugJobs, api.DebugPlans, api.DebugHardware}
	return []option.Option{
		{Name: "c", Value: "classes", Help: "what to log: " + joined(known, " ") + "; the first is everything", Set: func(value string) error {
			for name := range strings.FieldsSeq(strings.ToUpper(value)) {
				if d.classes = append(d.classes, api.DebugClass(name)); !slices.Contains(known, api.DebugClass(name)) {
					return fmt.Errorf("no class %s; the classes are %s", name, joined(known, " "))
				}
			}
			return nil
		}},
		{Name: "l", Value: "level", Help: "0 to 3, which are all alike", Set: func(value string) error {
			return either(slices.Contains([]string{"0", "1", "2", "3"}, value), nil, errors.New("want 0 to 3"))
		}},
		option.Flag("o", &d.off, "stop logging them"),
	}
}

func (d *debugging) chosen() []api.DebugClass {
	if d.off {
		return nil
	}
	return either(d.classes == nil, []api.DebugClass{api.DebugAll}, d.classes)
}

func (d *debugging) tellLeader(c *console, _ []string) error {
	_, err := call(c, api.SetDebug, d.chosen())
	return err
}

func (d *debugging) tellLims(c *console, hosts []string) (err error) {
	for _, name := range either(len(hosts) == 0, []string{""}, hosts) {
		_, failure := call(c, api.Attach, api.Attachment{Purpose: api.ToHost, Host: name, Errand: &api.Errand{SetDebug: true, Classes: d.chosen()}})
		err = errors.Join(err, failure)
	}
	return err
}
