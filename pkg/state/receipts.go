package state

import (
	"strings"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// RequestKey identifies one user's request across retries.
type RequestKey string

// KeyOf builds a RequestKey. It holds the user, so nobody can see or spoil another's result.
func KeyOf(user, requestID string) RequestKey { return RequestKey(user + "\x00" + requestID) }

// ReceiptLife is well over the time for which any client retries.
const ReceiptLife = conf.MaxRetry + 5*time.Minute

type receipt struct {
	Request RequestKey `cbor:"1,keyasint,omitempty"`
	At      job.Time   `cbor:"2,keyasint,omitempty"`
	Result  Result     `cbor:"3,keyasint,omitempty"`
}

func (r *receipt) less(other *receipt) bool {
	return r.At < other.At || r.At == other.At && r.Request < other.Request
}

// Receipt returns the result of a request that has been carried out.
func (s *State) Receipt(key RequestKey) (Result, bool) {
	if r, ok := s.receipts.Get(key); ok {
		return r.Result, true
	}
	return Result{}, false
}

// HasReceiptBefore reports whether a Tick for that time would forget one.
func (s *State) HasReceiptBefore(at job.Time) bool {
	oldest, ok := s.receiptAge.Min()
	return ok && oldest.At < at
}

func (s *State) keepReceipt(r *receipt) {
	s.receipts.Set(r.Request, r)
	s.receiptAge.Set(r)
	s.countReceipt(r, 1)
}

func (s *State) dropReceipts(before job.Time) {
	for s.HasReceiptBefore(before) {
		oldest, _ := s.receiptAge.PopMin()
		s.receipts.Delete(oldest.Request)
		s.countReceipt(oldest, -1)
	}
}

func (s *State) countReceipt(r *receipt, sign int64) {
	name, _, _ := strings.Cut(string(r.Request), "\x00")
	s.updateUser(name, func(u *User) {
		u.ReceiptBytes += sign * int64(256+64*len(r.Result.Outcomes)+16*len(r.Result.Queues)+32*len(r.Result.Hosts))
	})
}
