package web

import (
	"maps"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

type object = map[string]any

func words[T ~string](all ...T) (list []string) {
	for _, word := range all {
		list = append(list, string(word))
	}
	return list
}

// enums has the values of each type that has only some.
var enums = map[reflect.Type][]string{
	reflect.TypeFor[job.Status]():    words(job.Pending, job.Held, job.Running, job.UserSuspended, job.SystemSuspended, job.Done, job.Exited, job.Unknown),
	reflect.TypeFor[job.Verb]():      words(job.Terminate, job.Send, job.Stop, job.Resume, job.Requeue, job.Top, job.Bottom),
	reflect.TypeFor[api.Concern]():   words(api.WithTrouble, api.WithIdle, api.WithStranded),
	reflect.TypeFor[api.GPUStatus](): words(api.GPUOK, api.GPUWarning, api.GPUClosed, api.GPUError, api.GPUUnavail),
	reflect.TypeFor[api.HostStatus](): words(api.HostOK, api.HostUnavail, api.HostDraining, api.HostRebooting, api.HostFailed,
		api.HostClosed, api.HostFaulty, api.HostOffHours, api.HostExclusive, api.HostFull),
	reflect.TypeFor[api.SliceState](): words(api.SliceUsed, api.SliceIdle, api.SliceReserved, api.SliceStranded, api.SliceUnavailable, api.SliceSpare),
	reflect.TypeFor[api.MasterRole](): words(api.Leader, api.Voter, api.Joining, api.Leaving),
	reflect.TypeFor[api.Scope]():      words(api.FullScope, api.ReadScope, api.PageScope, api.MetricsScope),
	reflect.TypeFor[order]():          words(shownOrder, idOrder, latestOrder),
}

// schemas is those of the structs that have been met, by name.
type schemas map[string]object

func (s schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "format": "byte"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Struct:
		return object{"$ref": "#/components/schemas/" + s.define(t)}
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case reflect.Interface:
		return object{}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.String:
		if values := enums[t]; values != nil {
			return object{"type": "string", "enum": values}
		}
		return object{"type": "string"}
	}
	return object{"type": "integer", "format": "int64"}
}

func (s schemas) define(t reflect.Type) (name string) {
	name = strings.TrimSuffix(strings.ToUpper(t.Name()[:1])+t.Name()[1:], "JSON")
	if s[name] != nil {
		return name
	}
	properties := object{}
	s[name] = object{"type": "object", "properties": properties}
	var required []string
	for _, f := range fieldsOf(t) {
		schema := s.of(f.Type)
		if doc := f.Tag.Get("doc"); doc != "" && schema["$ref"] != nil {
			schema = object{"allOf": []object{schema}, "description": doc}
		} else if doc != "" {
			schema["description"] = doc
		}
		if properties[f.name] = schema; !f.optional {
			required = append(required, f.name)
			s[name]["required"] = required
		}
	}
	return name
}

func parameter(name, in, doc string, schema object) object {
	return object{"name": name, "in": in, "required": in == "path", "description": doc, "schema": schema}
}

func content(contentType string, schema object) object {
	return object{"content": object{contentType: object{"schema": schema}}}
}

func (s schemas) operation(r route) object {
	plain := object{"type": "string"}
	answer := content(r.contentType, s.of(r.out))
	answer["description"] = http.StatusText(r.status)
	o := object{"operationId": r.id, "summary": r.summary, "responses": object{strconv.Itoa(r.status): answer, "default": object{"$ref": "#/components/responses/Failure"}}}
	parameters := []object{}
	if strings.Contains(r.path, "{job}") {
		parameters = append(parameters, parameter("job", "path", "Such as 12, or 12[3] for an array's element", plain))
	}
	if strings.Contains(r.path, "{action}") {
		parameters = append(parameters, parameter("action", "path", "What is done to it", s.of(reflect.TypeFor[job.Verb]())))
	}
	if r.contentType == eventStream {
		parameters = append(parameters, parameter("Last-Event-ID", "header", "As after, which it overrides", plain))
	}
	if r.method == http.MethodGet {
		for _, f := range fieldsOf(r.in) {
			parameters = append(parameters, parameter(f.name, "query", f.Tag.Get("doc"), s.of(f.Type)))
		}
	} else if r.in.NumField() > 0 {
		o["requestBody"] = content("application/json", s.of(r.in))
		parameters = append(parameters, parameter("Idempotency-Key", "header", "The same request with the same key is carried out once in 10 minutes", plain))
	}
	o["parameters"] = parameters
	return o
}

// describe returns the API's OpenAPI description.
func describe() object {
	s, paths := schemas{}, map[string]object{}
	for _, r := range routes() {
		operations := object{strings.ToLower(r.method): s.operation(r)}
		maps.Copy(operations, paths[r.path])
		paths[r.path] = operations
	}
	failed := content("application/json", s.of(reflect.TypeFor[problem]()))
	failed["description"] = "307: this master does not lead, and Location is on the one that does. 400: the request is refused. 401: it bears no good token. " +
		"403: the user or the token may not. 404: there is no such job. 409: the job's state does not allow it. 410: the cluster has been restored since that event. " +
		"413: the request is too large. 503: no master can answer now; try again."
	return object{
		"openapi": "3.0.3", "info": object{"title": "Basalt", "version": "1", "description": "Jobs and GPUs of a Basalt cluster. Later builds may add fields and values."},
		"servers": []object{{"url": root}}, "security": []object{{"token": []string{}}}, "paths": paths,
		"components": object{
			"schemas": s, "responses": object{"Failure": failed},
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer", "description": "From basalt web token"}},
		},
	}
}
