package state

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// untaggedFields lists the stored fields below a type that have no format tag.
func untaggedFields(t *testing.T, of reflect.Type, found map[string]bool, inMap bool) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		untaggedFields(t, of.Elem(), found, inMap || of.Kind() == reflect.Map)
	case reflect.Struct:
		for field := range of.Fields() {
			number, _, _ := strings.Cut(field.Tag.Get("cbor"), ",")
			name := strings.TrimSpace(fmt.Sprintf("%v %s %s", of, field.Name, number))
			switch since, _ := formatOf(field); {
			case number == "-" || !field.IsExported() && !field.Anonymous || found[name]:
			case since > FormatVersion || since > 0 && inMap:
				t.Errorf("%s: its format is unknown, or InFormat cannot reach it inside a map", name)
			case since == 0:
				found[name] = true
				untaggedFields(t, field.Type, found, inMap)
			}
		}
	}
}

func TestEachFieldThatFormat3LacksHasAFormatTag(t *testing.T) {
	listed, err := os.ReadFile("testdata/format3.txt")
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]bool{}
	untaggedFields(t, reflect.TypeFor[Command](), found, false)
	untaggedFields(t, reflect.TypeFor[record](), found, false)
	format3 := strings.Split(strings.TrimSpace(string(listed)), "\n")
	for name := range found {
		if !slices.Contains(format3, name) {
			t.Errorf("%s is not in format 3; give it a format tag, as InFormat describes", name)
		}
	}
	for _, name := range format3 {
		if !found[name] {
			t.Errorf("%s is in format 3, and is no longer read", name)
		}
	}
}

func TestACommandHoldsNothingAboveTheClustersFormat(t *testing.T) {
	submit := &Command{Batch: []Submit{{Spec: &job.Spec{User: "ann", OpenFiles: 20000}}}}
	older, err := InFormat(submit, 3)
	if err != nil || older.Batch[0].Spec.OpenFiles != 0 || older.Batch[0].Spec.User != "ann" || submit.Batch[0].Spec.OpenFiles != 20000 {
		t.Errorf("format 3 gives %+v, %v, and leaves %+v", older.Batch[0].Spec, err, submit.Batch[0].Spec)
	}
	if same, err := InFormat(submit, Format4); err != nil || same.Batch[0].Spec.OpenFiles != 20000 {
		t.Errorf("format 4 gives %+v, %v", same.Batch[0].Spec, err)
	}
	configure := &Command{Configure: &conf.Config{Queues: []conf.Queue{{Profile: conf.Profile{PreemptDelay: new(time.Second)}}}}}
	_, err = InFormat(configure, 3)
	if refusal, _ := errors.AsType[*FormatError](err); refusal == nil || *refusal != (FormatError{"PREEMPT_DELAY", 4, 3}) {
		t.Errorf("format 3 takes PREEMPT_DELAY: %v", err)
	}
}

func TestAnEntryWithAnUnknownCommandOrFieldIsNotApplied(t *testing.T) {
	for name, command := range map[string]any{
		"command": map[int]any{99: map[int]any{1: "x"}},
		"field":   map[int]any{3: map[int]any{1: map[int]any{1: "ann", 3: "normal", 999: true}}},
	} {
		s := oneHost()
		good := codec.Marshal(Command{Submit: &Submit{Spec: &job.Spec{User: "ann", Queue: s.Config.Queues[0].Name}}})
		_, err := s.Apply(codec.Marshal(Entry{Version: FormatVersion, At: 2, Commands: []codec.Raw{good, codec.Marshal(command)}}))
		if err == nil || !strings.Contains(err.Error(), "this build is too old") || s.LastID != 0 {
			t.Errorf("an unknown %s gives %v, and the last job is %d", name, err, s.LastID)
		}
	}
}
