package sched

import (
	"cmp"
	"container/heap"

	"basalt/pkg/job"
)

// node is a part of the line: a turn, a party's scout, or an account with all that is below it.
// The line is a tree of heaps, so a start moves only the accounts that it is charged to.
type node struct {
	position // of the first below it
	below    nodes
	turn     *turn
	scout    *scout
}

// position is a job's place among those of one queue priority.
type position struct {
	party    *party
	rank     job.Rank
	reserves bool // it had a reservation when the pass began
	booked   bool // it has been displaced
}

func (p *position) compare(other *position) int {
	if p.booked != other.booked || p.party.tier != other.party.tier {
		return cmp.Or(trueFirst(p.booked, other.booked), p.party.tier-other.party.tier)
	}
	for i := range min(len(p.party.accounts), len(other.party.accounts)) {
		if a, b := p.party.accounts[i], other.party.accounts[i]; p.favoured(a) > other.favoured(b) {
			return -1
		} else if p.favoured(a) < other.favoured(b) {
			return 1
		} else if a != b {
			break
		}
	}
	return p.rank.Compare(other.rank)
}

// favoured is an account's priority for this job. Fair share changes the order all the time, so a reservation
// would be worth nothing without a lead. One that always came first would let its owner pass every share.
func (p *position) favoured(a *account) float64 {
	const lead = 1.1
	if p.reserves {
		return lead * a.priority
	}
	return a.priority
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

type nodes []*node

func (ns nodes) Len() int           { return len(ns) }
func (ns nodes) Swap(i, j int)      { ns[i], ns[j] = ns[j], ns[i] }
func (ns nodes) Less(i, j int) bool { return ns[i].compare(&ns[j].position) < 0 }
func (ns *nodes) Push(n any)        { *ns = append(*ns, n.(*node)) }

func (ns *nodes) Pop() any {
	last := (*ns)[len(*ns)-1]
	(*ns)[len(*ns)-1], *ns = nil, (*ns)[:len(*ns)-1]
	return last
}

// line is the turns and scouts of one level.
type line struct {
	root   node
	path   []*node // from the root down to the parent of the first
	leaves []*node // room for a list of them
}

// arrange makes a line of just these.
func (l *line) arrange(leaves []*node) {
	l.root.below = l.root.below[:0]
	for _, leaf := range leaves {
		for _, a := range leaf.party.accounts {
			a.node.below = a.node.below[:0]
		}
	}
	for _, n := range leaves {
		accounts := n.party.accounts
		if n.booked { // it is ahead of all that are not, whatever their accounts
			accounts = nil
		}
		for ; len(accounts) > 0; accounts = accounts[:len(accounts)-1] {
			parent := &accounts[len(accounts)-1].node
			if parent.below, n = append(parent.below, n), parent; len(parent.below) > 1 {
				break // it is in the line already
			}
		}
		if len(accounts) == 0 {
			l.root.below = append(l.root.below, n)
		}
	}
	l.root.order()
}

func (n *node) order() {
	for _, child := range n.below {
		child.order()
	}
	if len(n.below) > 0 {
		heap.Init(&n.below)
		n.position = n.below[0].position
	}
}

// first returns the leaf whose turn it is, or nil.
func (l *line) first() *node {
	n := &l.root
	for l.path = l.path[:0]; len(n.below) > 0; n = n.below[0] {
		l.path = append(l.path, n)
	}
	if n == &l.root {
		return nil
	}
	return n
}

// moved puts the first leaf in its new place, unless it has left. beside, if not nil, joins its account.
func (l *line) moved(stays bool, beside *node) {
	for i := len(l.path) - 1; i >= 0; i-- {
		parent := l.path[i]
		if stays {
			heap.Fix(&parent.below, 0)
		} else {
			heap.Pop(&parent.below)
		}
		if beside != nil {
			heap.Push(&parent.below, beside)
			beside = nil
		}
		if stays = len(parent.below) > 0; stays {
			parent.position = parent.below[0].position
		}
	}
}

// leaves adds those below a node to a list.
func (n *node) leaves(all []*node) []*node {
	for _, child := range n.below {
		if len(child.below) == 0 {
			all = append(all, child)
		} else {
			all = child.leaves(all)
		}
	}
	return all
}
