package state

import "basalt/pkg/job"

// Expire forgets ended jobs and receipts from before the given times.
type Expire struct {
	Jobs     job.Time `cbor:"1,keyasint,omitempty"`
	Receipts job.Time `cbor:"2,keyasint,omitempty"`
}

// Expiry returns the command that forgets what is due at now, or nil if nothing is.
func (s *State) Expiry(now job.Time) *Expire {
	c := &Expire{Jobs: now.Add(-s.Config.CleanPeriod), Receipts: now.Add(-receiptLife)}
	oldestJob, anyJob := s.endedOrder.Min()
	oldestReceipt, anyReceipt := s.receiptAge.Min()
	if anyJob && oldestJob.at < c.Jobs || anyReceipt && oldestReceipt.at < c.Receipts {
		return c
	}
	return nil
}

func (s *State) expire(c *Expire) {
	for oldest, ok := s.endedOrder.Min(); ok && oldest.at < c.Jobs; oldest, ok = s.endedOrder.Min() {
		s.put(s.Job(oldest.key), nil)
	}
	for oldest, ok := s.receiptAge.Min(); ok && oldest.at < c.Receipts; oldest, ok = s.receiptAge.Min() {
		s.receiptAge.Delete(oldest)
		s.receipts.Delete(oldest.key)
	}
}
