package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// load adds the figures of the load generator, for so many masters.
func load(ctx context.Context, t *table, group string, column int, masters string) error {
	if !wanted(group) || ctx.Err() != nil {
		return nil
	}
	defer progress(group, time.Now())
	cmd := exec.Command("go", "run", "./test/load", "-masters", masters, "-scale", fmt.Sprint(*scale))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	for line := range bytes.Lines(out) {
		var got struct {
			Name, Unit, Target string
			Value              float64
		}
		if err := json.Unmarshal(line, &got); err != nil {
			return fmt.Errorf("%s: %q: %w", group, line, err)
		} else if strings.HasPrefix(got.Name, "Phase ") {
			continue
		}
		f := figure{Row: strings.TrimSuffix("Scale: "+got.Name+", "+got.Unit, ", "), Value: got.Value}
		if sign := ""; got.Target != "" {
			_, bad := fmt.Sscan(got.Target, &sign, &f.Target.Bound)
			f.Target.AtLeast, err = sign == "≥", errors.Join(err, bad)
		}
		sideBySide(t, column, f)
	}
	return err
}
