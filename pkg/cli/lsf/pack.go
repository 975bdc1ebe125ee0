package lsf

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/text"
)

// submitPack stops at the first bad line, unless LSB_PACK_SKIP_ERROR=Y.
func (b *bsub) submitPack(c *console, words []string) error {
	if len(words) > 0 || len(b.given) > 0 || b.wait || b.verbatim || b.variables != "" {
		return errors.New("-pack takes no command and no other option; put them on the file's lines")
	}
	file, err := os.ReadFile(b.pack)
	if err != nil {
		return fmt.Errorf("-pack: %w", err)
	}
	var parsed, submitted int
	for i, line := range strings.Split(text.Decode(file), "\n") {
		words, err := text.Words(text.Straighten(line))
		if err == nil && len(words) == 0 {
			continue
		}
		if parsed++; err == nil {
			err = submitLine(c, words)
		}
		if err == nil {
			submitted++
			continue
		}
		if c.report(b, fmt.Errorf("%s:%d: %w", b.pack, i+1, err)); isOutage(err) || !c.enabled("LSB_PACK_SKIP_ERROR", false) {
			break
		}
	}
	if c.printf("Total %d lines parsed, %d jobs submitted.\n", parsed, submitted); submitted < parsed {
		return exitCode(failure)
	}
	return nil
}

func submitLine(c *console, args []string) error {
	b := &bsub{}
	c.args = args
	words, err := c.table(b).Scan(args)
	switch {
	case err != nil:
		return err
	case b.pack != "" || b.wait || b.interactive():
		return errors.New("-I, -K and -pack cannot be used in a pack; submit that job by itself")
	case len(words) == 0:
		return &api.Error{Message: "No command is specified"}
	}
	_, err = b.submit(c, words)
	return err
}
