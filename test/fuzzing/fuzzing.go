// Package fuzzing is what the fuzz targets have in common.
package fuzzing

import (
	"math"
	"reflect"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
)

func allocated() int {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// Allocated returns the bytes that work allocates. Unlike time, that does not depend on the machine's load.
func Allocated(work func()) int {
	before := allocated()
	work()
	return allocated() - before
}

// Frugal fails if work allocates out of proportion to the size of its input.
func Frugal(t *testing.T, size int, work func()) {
	t.Helper()
	const fixed, perByte = 4 << 20, 4 << 10
	if used := Allocated(work); used > fixed+perByte*size {
		t.Fatalf("%d bytes of input took %d of memory", size, used)
	}
}

// Spoil changes parts of the value that pointer points to, as a faulty peer might. Each three bytes of
// choices pick a part and what becomes of it. Changing a message's bytes would seldom leave one that decodes.
func Spoil(pointer any, choices []byte) {
	const most = 16
	for choice := range slices.Chunk(choices[:min(len(choices)/3, most)*3], 3) {
		all := parts(reflect.ValueOf(pointer).Elem(), nil)
		spoil(all[(int(choice[0])<<8|int(choice[1]))%len(all)], int(choice[2]))
	}
}

func parts(v reflect.Value, all []reflect.Value) []reflect.Value {
	switch all = append(all, v); v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return parts(v.Elem(), all)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("cbor") != "-" {
				all = parts(value, all)
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			all = parts(v.Index(i), all)
		}
	default:
	}
	return all
}

var (
	edges = []int64{0, -1, 1, 2, 7, 17, 64, 1 << 20, math.MaxInt32, math.MinInt32, 1 << 40, math.MaxInt64, math.MinInt64}
	texts = []string{"", "a", "b", "a0", "*", "all", "\x00", "\x1b[2J\n", "\xff", "%", strings.Repeat("long", 1100)}
)

func spoil(v reflect.Value, how int) {
	switch kind := v.Kind(); {
	case v.CanInt(), v.CanUint():
		n := int64(how - 128)
		if how < 128 {
			n = edges[how%len(edges)]
		}
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	case v.CanFloat():
		v.SetFloat([]float64{0, -1, 0.5, math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64}[how%7])
	case kind == reflect.String:
		v.SetString(texts[how%len(texts)])
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case kind == reflect.Pointer && v.IsNil():
		v.Set(reflect.New(v.Type().Elem()))
	case kind == reflect.Slice && (v.Len() == 0 || how%4 == 1):
		v.Set(reflect.Append(v.Slice3(0, v.Len(), v.Len()), reflect.Zero(v.Type().Elem())))
	case kind == reflect.Slice && how%4 == 2:
		v.Set(reflect.Append(v.Slice3(0, v.Len(), v.Len()), v.Index(how/4%v.Len())))
	case kind == reflect.Slice && how%4 == 3:
		v.Set(v.Slice(1, v.Len()))
	case kind == reflect.Map && how%2 == 1:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		spoil(key, how/2)
		spoil(value, how/4)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	default:
		v.SetZero()
	}
}
