package capture

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"basalt/pkg/text"
)

// maxBytes is many times the size of the largest host's capture.
const maxBytes = 4 << 20

const wayOut = "basalt doctor --capture FILE writes one"

// Read returns the capture in a file, if a host can be simulated from it.
func Read(path string) (*Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	return Decode(content)
}

// Decode is Read for a file's content.
func Decode(content []byte) (*Host, error) {
	if len(content) > maxBytes {
		return nil, fmt.Errorf("it has more than %d MiB, so it is no capture; %s", maxBytes>>20, wayOut)
	}
	source := text.Decode(content)
	if !json.Valid([]byte(source)) { // in a file that is valid, a typographic quote is text
		source = text.Straighten(source)
	}
	if !strings.HasPrefix(strings.TrimSpace(source), "{") {
		return nil, errors.New("it does not begin with {, so it is no capture; " + wayOut)
	}
	// The version comes first, since a later one may have fields that this build lacks.
	var head struct {
		Version int `json:"basalt_capture"`
	}
	if err := json.Unmarshal([]byte(source), &head); err != nil {
		return nil, locate(source, err)
	}
	if head.Version < 1 {
		return nil, errors.New("it has no basalt_capture, so it is no capture; " + wayOut)
	}
	if head.Version > Version {
		return nil, fmt.Errorf("it is of version %d, and this build reads up to %d; use a later build", head.Version, Version)
	}
	h := &Host{}
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(h); err != nil {
		return nil, locate(source, err)
	}
	for i := range h.GPUs {
		h.GPUs[i].MIG = Mode(strings.ToLower(string(h.GPUs[i].MIG)))
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	return h, nil
}

// locate adds the line to an error of the JSON decoder.
func locate(source string, err error) error {
	offset, problem := int64(0), strings.TrimPrefix(err.Error(), "json: ")
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset - 1
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, problem = wrong.Offset-1, fmt.Sprintf("%s cannot be that %s", wrong.Field, wrong.Value)
	} else if name, unknown := strings.CutPrefix(problem, "unknown field "); unknown {
		offset = int64(strings.Index(source, name))
	}
	line := 1 + strings.Count(source[:min(max(offset, 0), int64(len(source)))], "\n")
	return fmt.Errorf("line %d: %s; mend it, or capture the host again", line, text.Shorten(problem))
}
