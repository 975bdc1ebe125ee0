package state

import "basalt/pkg/job"

// OfferFew offers a user's unfinished records, or with "" everybody's, from the oldest or from the newest. Those that are pending
// just as they were submitted stand in the order of their IDs. So once enough of one queue and priority are taken, it unpacks no more of them.
func (s *State) OfferFew(user string, enough int, newest bool, offer func(*job.Job) (taken bool)) {
	type line struct {
		queue    string
		priority int
	}
	counts := map[line]int{}
	visit := func(k keyed) bool {
		switch {
		case user != "" && k.user() != user:
		case !k.untouched():
			offer(k.record())
		default:
			if l := (line{k.packed.shape.spec.Queue, k.packed.shape.spec.Priority}); counts[l] < enough && offer(k.record()) {
				counts[l]++
			}
		}
		return true
	}
	if newest {
		s.active.Reverse(visit)
	} else {
		s.scanUnfinished(user, visit)
	}
}
