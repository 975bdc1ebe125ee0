package patch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"basalt/pkg/disk"
)

// Record is one switch.
type Record struct {
	ID       string    `json:"id"` // of the build that became current
	Build    string    `json:"build"`
	Built    time.Time `json:"built"`
	Rollback bool      `json:"rollback,omitempty"`
	At       time.Time `json:"at"`
}

func (t Top) historyFile() string { return t.Path("patch", "history.json") }

// History returns every switch, the first installation included, oldest first.
func (t Top) History() (history []Record, err error) {
	current, err := t.currentID()
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(t.historyFile())
	if err == nil {
		err = json.Unmarshal(content, &history)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w; restore it from a backup", t.historyFile(), err)
	}
	// A switch is recorded before it is made, so the last may not have happened.
	for end := len(history); end > max(len(history)-2, 0); end-- {
		if history[end-1].ID == current {
			return history[:end], nil
		}
	}
	return nil, fmt.Errorf("%s does not end with %s; point %s at the build that it ends with", t.historyFile(), current, t.currentLink())
}

func (t Top) writeHistory(history []Record) error {
	content, err := json.MarshalIndent(history, "", " ")
	if err != nil {
		return err
	}
	return replace(t.historyFile(), func(at string) error { return cmp.Or(writeBytes(at, content), disk.Sync(at)) })
}

// InEffect returns the first installation, and then the patches that have not been rolled back.
func InEffect(history []Record) (stack []Record) {
	for _, r := range history {
		if !r.Rollback {
			stack = append(stack, r)
		} else if len(stack) > 1 {
			stack = stack[:len(stack)-1]
		}
	}
	return stack
}
