package gpu

import (
	"cmp"
	"log/slog"
	"net/url"
	"os"
	"time"

	"basalt/pkg/codec"
	"basalt/pkg/mig"
)

// Refusals outlast lim, or each restart would have a job preempt others only to be refused again.

type savedRefusals struct {
	Boot     string         `cbor:"1,keyasint,omitempty"`
	Refusals []savedRefusal `cbor:"2,keyasint,omitempty"`
}

type savedRefusal struct {
	Refusal mig.Refusal `cbor:"1,keyasint,omitempty"`
	Count   int         `cbor:"2,keyasint,omitempty"`
	Driver  string      `cbor:"3,keyasint,omitempty"`
}

func (c *card) refusalsFile() string {
	return c.manager.HealthFile + "-refusals-" + url.PathEscape(c.uuid)
}

// loadRefusals takes over those that an earlier lim met since the host was booted.
func (c *card) loadRefusals() {
	if c.manager.HealthFile == "" {
		return
	}
	var saved savedRefusals
	content, err := os.ReadFile(c.refusalsFile())
	if err != nil || codec.Unmarshal(content, &saved) != nil || saved.Boot != c.manager.Boot {
		return
	}
	for _, r := range saved.Refusals {
		c.refusals = append(c.refusals, refused{Refusal: r.Refusal, count: r.Count, driver: r.Driver, at: time.Now()})
	}
}

// saveRefusals needs no sync, since a reboot ends the file's use.
func (c *card) saveRefusals() {
	if c.manager.HealthFile == "" {
		return
	}
	saved := savedRefusals{Boot: c.manager.Boot}
	for _, r := range c.refusals {
		saved.Refusals = append(saved.Refusals, savedRefusal{r.Refusal, r.count, r.driver})
	}
	file := c.refusalsFile()
	err := cmp.Or(os.WriteFile(file+".new", codec.Marshal(saved), 0o600), os.Rename(file+".new", file))
	if err != nil {
		slog.Warn("cannot record what a GPU's driver refuses", "error", err)
	}
}
