package state

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"basalt/pkg/codec"
)

// Format4 is the first format whose rules of apply differ from those of the first release.
// Masters of that release replay the same log until the cluster is finalized, so
// a change to what apply does must be made only when State.Format has reached its format.
const Format4 = 4

// FormatError refuses a feature that the cluster's format cannot store.
type FormatError struct {
	Feature      string
	Needs, Holds int
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%s needs format %d, and the cluster still writes format %d; run patchinstall --finalize first", e.Feature, e.Needs, e.Holds)
}

// InFormat returns a command, or a part of one, as a cluster of that format may store it.
//
// Each stored field that is later than format 3 has a tag. A field with `format:"4"` is
// left out below format 4. One with `format:"4,NAME"` must not be lost in silence: if it
// is set, the error is a FormatError for the feature NAME.
func InFormat[T any](value *T, format int) (*T, error) {
	if format >= FormatVersion {
		return value, nil
	}
	// Work on a copy, since the value may share memory with the state.
	older := new(T)
	if err := codec.Unmarshal(codec.Marshal(value), older); err != nil {
		return nil, err
	}
	return older, dropLaterFields(reflect.ValueOf(older), format)
}

func dropLaterFields(v reflect.Value, format int) error {
	switch v.Kind() {
	case reflect.Pointer:
		return dropLaterFields(v.Elem(), format)
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for i := range v.Len() {
			if err := dropLaterFields(v.Index(i), format); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Field(i)
			switch since, feature := formatOf(v.Type().Field(i)); {
			case field.IsZero():
			case since <= format:
				if err := dropLaterFields(field, format); err != nil {
					return err
				}
			case feature != "":
				return &FormatError{Feature: feature, Needs: since, Holds: format}
			default:
				field.SetZero()
			}
		}
	}
	return nil
}

// formatOf reads a field's format tag. Without one, since is 0.
func formatOf(field reflect.StructField) (since int, feature string) {
	number, feature, _ := strings.Cut(field.Tag.Get("format"), ",")
	since, _ = strconv.Atoi(number)
	return since, feature
}
