package master

import (
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/host"
)

// heard is an api.Report whose bulk is still encoded. Thousands come each second, and few are ever looked at.
type heard struct {
	api.Report
	Load  *sparseLoad `cbor:"2,keyasint"`
	Usage codec.Raw   `cbor:"4,keyasint"`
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
