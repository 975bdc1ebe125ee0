package gpu

import (
	"fmt"
	"slices"
	"time"

	"basalt/pkg/mig"
)

// keepTime is how long an idle instance waits for its last user's next job. Making one takes a driver about 200 ms.
const keepTime = 5 * time.Second

// instantDevice is a simulated GPU that may have nothing to gain by that.
type instantDevice interface{ ReshapesAtOnce() bool }

// keep leaves a released hold's instance standing, if nothing speaks against that.
func (c *card) keep(h hold) bool {
	switch d, simulated := c.device.(instantDevice); {
	case h.user == "", h.adopted, h.grant.Place == nil, c.device == nil, !c.manager.manageMIG.Load():
		return false
	case c.manager.befallen(h.run), slices.ContainsFunc(c.holds, within(*h.grant.Place)), simulated && d.ReshapesAtOnce():
		return false
	}
	c.kept = append(c.kept, h)
	time.AfterFunc(keepTime, func() {
		defer c.manager.Changed()
		defer c.lock()()
		c.evict(func(other hold) bool { return other.run == h.run })
	})
	return true
}

func within(at mig.Place) func(hold) bool {
	return func(h hold) bool { return h.grant.Place != nil && h.grant.Place.Mask()&at.Mask() != 0 }
}

// evict clears up after the kept holds that match.
func (c *card) evict(match func(hold) bool) {
	kept := c.kept
	c.kept = slices.DeleteFunc(slices.Clone(kept), match)
	for _, h := range kept {
		if match(h) {
			c.clearUp(h)
		}
	}
}

// makeWay leaves a hold an instance that was kept for it, and destroys the others in its place, whose memory may have another user's data.
func (c *card) makeWay(h hold) error {
	at := *h.grant.Place
	// The masters know that an adopted run has ended, and may book its place before it is released.
	if slices.ContainsFunc(c.holds, func(old hold) bool { return within(at)(old) && old.user != "" && old.user != h.user }) {
		return fmt.Errorf("%v is still another user's", at)
	}
	c.kept = slices.DeleteFunc(c.kept, func(old hold) bool { return old.user == h.user && *old.grant.Place == at })
	owed := len(c.owed)
	if c.evict(within(at)); len(c.owed) > owed {
		return c.stuck[len(c.stuck)-1].cause
	}
	return nil
}
