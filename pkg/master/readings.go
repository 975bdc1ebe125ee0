package master

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/host"
	"basalt/pkg/mig"
)

// heard is an api.Report whose bulk is still encoded. Thousands come each second, and few are ever looked at.
type heard struct {
	api.Report
	Inventory *heardInventory `cbor:"1,keyasint"`
	Load      *sparseLoad     `cbor:"2,keyasint"`
	Usage     codec.Raw       `cbor:"4,keyasint"`
}

// heardInventory decodes only once the long lists that many hosts have alike. A new leader hears thousands at once.
type heardInventory struct {
	host.Inventory
	GPUs []struct {
		host.GPU
		Profiles familiar[mig.Profile] `cbor:"10,keyasint"`
		CPUs     familiar[int]         `cbor:"16,keyasint"`
	} `cbor:"6,keyasint"`
	Threads familiar[host.Thread] `cbor:"10,keyasint"`
}

// whole returns nil for nil.
func (h *heardInventory) whole() *host.Inventory {
	if h == nil {
		return nil
	}
	inventory := h.Inventory
	inventory.Threads, inventory.GPUs = h.Threads, slices.Grow(inventory.GPUs, len(h.GPUs))
	for _, g := range h.GPUs {
		g.GPU.Profiles, g.GPU.CPUs = g.Profiles, g.CPUs
		inventory.GPUs = append(inventory.GPUs, g.GPU)
	}
	return &inventory
}

// familiar is a list that shares its memory with others of the same encoding.
type familiar[T any] []T

// lately holds decoded lists by the hashes of their encodings. A new one displaces the one in its cell.
var (
	lately [256]atomic.Pointer[decodedList]
	seed   = maphash.MakeSeed()
)

type decodedList struct {
	encoded string
	list    any
}

const maxFamiliar = 16 << 10 // bytes

func (f *familiar[T]) UnmarshalCBOR(data []byte) error {
	cell := &lately[maphash.Bytes(seed, data)%uint64(len(lately))]
	if known := cell.Load(); known != nil && known.encoded == string(data) {
		if list, ok := known.list.([]T); ok {
			*f = list
			return nil
		}
	}
	var list []T // never the old one, which others may share
	err := codec.UnmarshalRequest(data, &list)
	if *f = slices.Clip(list); err == nil && len(data) <= maxFamiliar {
		cell.Store(&decodedList{string(data), []T(*f)})
	}
	return err
}

// sparseLoad has all that the scheduler reads.
type sparseLoad struct {
	host.Load
	GPUs codec.Raw `cbor:"12,keyasint"`
}

// readings is the rest of a host's load, and what its runs use. What cannot be read counts as unknown.
type readings struct {
	sparse   *sparseLoad
	rawUsage codec.Raw

	once  sync.Once
	whole *host.Load
	usage []api.RunUsage
}

func (r *readings) decode() {
	r.whole = new(r.sparse.Load)
	_ = codec.UnmarshalRequest(r.sparse.GPUs, &r.whole.GPUs)
	_ = codec.UnmarshalRequest(r.rawUsage, &r.usage)
}

// wholeLoad has the GPUs' readings too. It is nil if load is.
func (n news) wholeLoad() *host.Load {
	if n.readings == nil {
		return nil
	}
	n.readings.once.Do(n.readings.decode)
	return n.readings.whole
}

func (n news) usage() []api.RunUsage {
	if n.wholeLoad() == nil {
		return nil
	}
	return n.readings.usage
}
