package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"basalt/pkg/codec"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// facts holds a line for each stored value that is not zero, under the names of its Go fields.
// A field that is dropped, or read under another's number, loses its line.
type facts []string

func storedFields(v reflect.Value, visit func(name string, field reflect.Value)) {
	for field, value := range v.Fields() {
		if field.IsExported() && field.Tag.Get("cbor") != "-" {
			visit(field.Name, value)
		}
	}
}

func (f *facts) add(value any, path string, args ...any) {
	f.walk(reflect.ValueOf(value), fmt.Sprintf(path, args...))
}

func (f *facts) walk(v reflect.Value, path string) {
	note := func(value any) { *f = append(*f, fmt.Sprintf("%s = %#v", path, value)) }
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && !v.IsNil():
		note("set")
		f.walk(v.Elem(), path)
	case v.IsZero():
	case kind == reflect.Struct:
		storedFields(v, func(name string, field reflect.Value) { f.walk(field, path+"."+name) })
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			*f = append(*f, fmt.Sprintf("%s has %v", path, key))
			f.walk(value, fmt.Sprintf("%s[%v]", path, key))
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		note(string(v.Bytes()))
	case kind == reflect.Slice, kind == reflect.Array:
		note(v.Len())
		for i := range v.Len() {
			f.walk(v.Index(i), fmt.Sprintf("%s[%d]", path, i))
		}
	case v.CanInt():
		note(v.Int())
	case v.CanUint():
		note(v.Uint())
	default:
		note(v.Interface())
	}
}

// specimens returns an empty value of each type that is stored. A fixture has each with every field set,
// which covers the fields that its cluster had no use for.
func specimens() map[string]any {
	return map[string]any{
		"command": new(state.Command), "header": new(state.Header), "host": new(state.Host), "queue": new(state.Queue),
		"account": new(state.Account), "run-times": new(state.RunTimes), "result": new(state.Result),
		"record": new(job.Record), "journal": new(launch.Journal), "secret": new(trust.Secret),
	}
}

// fill gives every field a value that differs from its neighbours'.
func fill(v reflect.Value, next *int64, above ...reflect.Type) {
	*next = *next%100 + 1
	if slices.Contains(above, v.Type()) {
		return
	}
	switch above = append(above, v.Type()); v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next, above...)
	case reflect.Struct:
		storedFields(v, func(_ string, field reflect.Value) { fill(field, next, above...) })
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, next, above...)
		fill(value, next, above...)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fallthrough
	case reflect.Array:
		fill(v.Index(0), next, above...)
	case reflect.String:
		v.SetString(fmt.Sprint("text", *next))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*next).Convert(v.Type()))
	}
}

// addFlagNumbers tells apart the flags of one struct, which are all true in a specimen, by their numbers.
func (f *facts) addFlagNumbers(t reflect.Type, path string, above ...reflect.Type) {
	if slices.Contains(above, t) {
		return
	}
	switch above = append(above, t); t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		f.addFlagNumbers(t.Elem(), path, above...)
	case reflect.Struct:
		for field := range t.Fields() {
			if number, _, _ := strings.Cut(field.Tag.Get("cbor"), ","); number != "" && number != "-" && field.Type.Kind() == reflect.Bool {
				f.add(number, "%s.%s is field", path, field.Name)
			} else if number != "-" {
				f.addFlagNumbers(field.Type, path+"."+field.Name, above...)
			}
		}
	default:
	}
}

func sure[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		noError(t, err)
		return value
	}
}

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// factsOf reads an unpacked fixture with this build's packages.
func factsOf(t *testing.T, dir string) facts {
	var f facts
	for name, value := range specimens() {
		encoded, err := os.ReadFile(filepath.Join(dir, "specimens", name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // the type is newer than the fixture
		}
		noError(t, err, codec.Unmarshal(encoded, value))
		f.add(value, "specimen %s", name)
		f.addFlagNumbers(reflect.TypeOf(value), "specimen "+name)
	}
	f.addRaft(t, filepath.Join(dir, "work/master1/raft"))
	store := sure(history.Open(filepath.Join(dir, "work/master1/history")))(t)
	noError(t, store.Scan(context.Background(), history.Query{}, func(r job.Record) error {
		f.add(r.Job, "history %d", r.Serial)
		return nil
	}))
	f.add(sure(store.Revived(context.Background()))(t), "history's revived jobs")
	f.add(store.Missing(1000), "history's gaps")
	noError(t, store.Close())
	for _, spool := range sure(filepath.Glob(filepath.Join(dir, "work/*/spool")))(t) {
		host := filepath.Dir(spool)
		for _, run := range sure(sure(launch.OpenSpool(host, "res"))(t).Runs())(t) {
			f.add(run.Journal, "journal %s %s%s", filepath.Base(host), run.Order.Run, run.Order.Service)
		}
	}
	slices.Sort(f)
	return f
}

// addRaft notes the snapshot, each entry with its results, and the state that they lead to.
func (f *facts) addRaft(t *testing.T, dir string) {
	snapshots := sure(raft.NewFileSnapshotStore(dir, 2, io.Discard))(t)
	latest, content, err := snapshots.Open(sure(snapshots.List())(t)[0].ID)
	noError(t, err)
	s := sure(state.Load(content))(t)
	log := sure(raftboltdb.NewBoltStore(filepath.Join(dir, "log.db")))(t)
	var requests []state.RequestKey
	for index, last := sure(log.FirstIndex())(t), sure(log.LastIndex())(t); index <= last; index++ {
		var stored raft.Log
		var entry state.Entry
		if noError(t, log.GetLog(index, &stored)); stored.Type == raft.LogCommand {
			noError(t, codec.Unmarshal(stored.Data, &entry))
		}
		for i, raw := range entry.Commands {
			var command state.Command
			noError(t, codec.Unmarshal(raw, &command))
			f.add(command, "entry %d command %d", index, i)
			requests = append(requests, command.Request)
		}
		if index == latest.Index {
			f.addState(s, "snapshot", requests)
		} else if index > latest.Index && stored.Type == raft.LogCommand {
			f.add(sure(s.Apply(stored.Data))(t), "entry %d results", index)
			f.add(s.TakeChanges().Records, "entry %d records", index)
		}
	}
	noError(t, content.Close(), log.Close())
	// What this build would write of it must hold it all, too.
	var saved bytes.Buffer
	noError(t, s.Save(&saved))
	f.addState(s, "state", requests)
	f.addState(sure(state.Load(&saved))(t), "state saved again", requests)
}

func (f *facts) addState(s *state.State, when string, requests []state.RequestKey) {
	f.add(s.Header, "%s header", when)
	for h := range s.Hosts() {
		f.add(h, "%s host %s", when, h.Name)
		f.add(h.UsedSlots, "%s host %s used slots", when, h.Name)
	}
	for _, q := range s.Config.Queues {
		f.add(s.Queue(q.Name), "%s queue %s", when, q.Name)
		for name := range s.Accounts(q.Name) {
			f.add(s.Account(q.Name, name, s.Now), "%s account %s %s", when, q.Name, name)
		}
	}
	for i, deed := range slices.Collect(s.Deeds()) {
		f.add(deed, "%s deed %d", when, i)
		for _, name := range deed.Names {
			f.add(s.Generation(name), "%s generation of %s", when, name)
		}
	}
	for _, pool := range s.Config.Pools {
		f.add(s.PoolUse(pool.Name), "%s pool %s", when, pool.Name)
	}
	for j := range s.Jobs() {
		name := fmt.Sprintf("%s job %v%v", when, j.Key(), j.Indices)
		f.add(j, "%s", name)
		f.add([][]byte{s.Blob(j.Spec.Script), s.Blob(j.Spec.Env)}, "%s script and environment", name)
		f.add(s.RunTimes(state.KindsOf(j.Spec)), "%s run times", name)
	}
	for _, key := range requests {
		if result, kept := s.Receipt(key); kept {
			f.add(&result, "%s receipt %q", when, key)
		}
	}
}
