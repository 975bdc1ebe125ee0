package admit

import (
	"reflect"
	"slices"
	"testing"

	"basalt/pkg/job"
)

// fill gives every field of a struct a value that is not zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i))
			}
		}
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func TestEveryFieldOfASpecIsAFactOrHasAnAspect(t *testing.T) {
	var from parts
	fill(reflect.ValueOf(&from.Spec).Elem())
	fill(reflect.ValueOf(&from.setup).Elem())
	from.Limits = job.Limits{job.RunLimit: 1}
	to := parts{Spec: factsOf(&from.Spec)}
	for _, a := range aspects {
		a.take(&to, &from)
	}
	for _, taken := range []any{to.Spec, to.setup} {
		for field, value := range reflect.ValueOf(taken).Fields() {
			if value.IsZero() && !slices.Contains([]string{"Options", "Setup", "Terminal"}, field.Name) {
				t.Errorf("bmod would lose or never change %s; add it to factsOf or to aspects", field.Name)
			}
		}
	}
}
