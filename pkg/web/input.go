package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"basalt/pkg/api"
	"basalt/pkg/text"
)

// field is one of a struct's that JSON has.
type field struct {
	reflect.StructField
	name     string
	optional bool
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, field{f, name, options != ""})
		}
	}
	return fields
}

// maxQuery keeps a slow reader's call from counting among the few large ones that its token's host may have.
const maxQuery = 16 << 10

// readQuery fills in a struct. A list may be repeated, or have commas outside any brackets.
func readQuery(query string, to any) error {
	if len(query) > maxQuery {
		return api.Errorf("The query has %d bytes, and the limit is %d; name fewer jobs, or choose them by name, project or group", len(query), maxQuery)
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return api.Errorf("The query cannot be read: %v", err)
	}
	target := reflect.ValueOf(to).Elem()
	fields := fieldsOf(target.Type())
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return api.Errorf("There is no parameter %.80q here; %s/openapi.json lists those that there are", name, root)
		}
		to, given := target.FieldByIndex(fields[i].Index), values[name]
		if to.Kind() == reflect.Slice {
			given = listItem.FindAllString(strings.Join(given, ","), -1)
			to.Set(reflect.MakeSlice(to.Type(), len(given), len(given)))
		} else if len(given) > 1 {
			return api.Errorf("The parameter %s is given %d times; give it once", name, len(given))
		}
		for k, value := range given {
			item := to
			if to.Kind() == reflect.Slice {
				item = to.Index(k)
			}
			if err := readValue(value, item); err != nil {
				return api.Errorf("The parameter %s=%.80q: %v", name, value, err)
			}
		}
	}
	return nil
}

var listItem = regexp.MustCompile(`(\[[^\]]*\]|[^,])+`)

func readValue(value string, to reflect.Value) (err error) {
	switch pointer := to.Addr().Interface().(type) {
	case *time.Time:
		// A + that was not escaped arrives as a blank.
		if *pointer, err = time.Parse(time.RFC3339, strings.ReplaceAll(value, " ", "+")); err != nil {
			return errors.New("want a time such as 2026-01-31T12:00:00Z")
		}
	case *bool:
		if *pointer, err = strconv.ParseBool(value); err != nil {
			return errors.New("want true or false")
		}
	case *int:
		if *pointer, err = strconv.Atoi(value); err != nil || *pointer < 0 {
			return errors.New("want a whole number from 0")
		}
	default:
		if allowed := enums[to.Type()]; allowed != nil && value != "" {
			i := slices.IndexFunc(allowed, func(word string) bool { return strings.EqualFold(word, value) })
			if i < 0 {
				return fmt.Errorf("want one of %s", strings.Join(allowed, ", "))
			}
			value = allowed[i]
		}
		to.SetString(value)
	}
	return nil
}

// readBody takes JSON whatever its Content-Type, since curl -d calls it a form. done follows the request's end.
func (r *request) readBody(to any) (done func(), err error) {
	tooLarge := failure{http.StatusRequestEntityTooLarge, api.Errorf("The request has more than %d bytes; send less", api.MaxRequest)}
	from, done := r.large.Gate(r.token.User, http.MaxBytesReader(r.w, r.Body, api.MaxRequest))
	if r.ContentLength > api.MaxRequest {
		return done, tooLarge
	}
	body, err := io.ReadAll(from)
	if errors.As(err, new(*http.MaxBytesError)) {
		return done, tooLarge
	} else if err != nil {
		return done, api.Errorf("The request cannot be read: %v", err)
	}
	return done, readJSON(body, to)
}

// escapes finds, in its group, half a surrogate pair. That is how Python writes a byte that is not UTF-8.
var escapes = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)`)

func readJSON(body []byte, to any) error {
	content := text.Decode(body)
	if strings.TrimSpace(content) == "" {
		return nil
	}
	// The decoder would put U+FFFD in their place, and so run another command than was meant.
	if !utf8.ValidString(content) || (strings.Contains(content, `\ud`) || strings.Contains(content, `\uD`)) &&
		slices.ContainsFunc(escapes.FindAllStringSubmatch(content, -1), func(match []string) bool { return match[1] != "" }) {
		return api.Errorf("The request holds text that is not UTF-8; send such bytes in script_base64")
	}
	decoder := json.NewDecoder(strings.NewReader(content))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(to)
	if _, end := decoder.Token(); err == nil && !errors.Is(end, io.EOF) {
		err = errors.New("more follows its first value")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+strings.Count(content[:syntax.Offset], "\n"), err)
		if text.Straighten(content) != content {
			err = fmt.Errorf("%w; it has typographic quotes or blanks, where JSON takes only plain ones", err)
		}
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be of the type %s", cmp.Or(mismatch.Field, "it"), mismatch.Value)
	}
	if err != nil {
		return &api.Error{Message: "The request is not the JSON that is wanted: " + text.Shorten(err.Error()), Advice: root + "/openapi.json describes it."}
	}
	return nil
}

// valid keeps text as it is, unless JSON cannot carry it. Then its bytes are escaped, as bjobs shows them.
func valid(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return text.Printable(s)
}

func allValid(list []string) []string {
	for i := range list {
		list[i] = valid(list[i])
	}
	return list
}
