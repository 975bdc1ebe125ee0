package master

import (
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// maxEntry is the size at which an entry takes no more commands.
const maxEntry = 512 << 10

// errNoLeader may follow a change that was made. The request's ID makes a retry safe.
var errNoLeader = &api.Error{Message: "the masters are choosing a leader", Retry: true}

type proposal struct {
	command codec.Raw
	done    chan state.Result
}

// propose queues a command behind those proposed before it. If it fails, the reign ends.
func (r *reign) propose(command state.Command) <-chan state.Result {
	p := proposal{done: make(chan state.Result, 1)}
	storable, err := state.InFormat(&command, r.state().Format())
	if err != nil {
		p.done <- state.Result{Refusal: err.Error()}
		return p.done
	}
	p.command = codec.Marshal(storable)
	select {
	case r.proposals <- p:
	case <-r.ctx.Done():
	}
	return p.done
}

// commit returns once a quorum has the command on disk, and this master has applied it.
func (r *reign) commit(command state.Command) (state.Result, error) {
	select {
	case result := <-r.propose(command):
		if result.Refusal != "" {
			return result, &api.Error{Message: result.Refusal}
		}
		return result, nil
	case <-r.ctx.Done():
		return state.Result{}, errNoLeader
	}
}

// commitProposals puts all that arrived during one commit into the next. So an
// idle cluster adds no delay, and a busy one shares each sync.
func (r *reign) commitProposals() {
	for {
		var batch []proposal
		select {
		case <-r.ctx.Done():
			return
		case p := <-r.proposals:
			batch = append(batch, p)
		}
		commands := []codec.Raw{batch[0].command}
		for size := len(batch[0].command); size < maxEntry && len(r.proposals) > 0; {
			p := <-r.proposals
			batch, commands, size = append(batch, p), append(commands, p.command), size+len(p.command)
		}
		err := r.exclusively(func() error {
			results, err := r.append(commands...)
			for i, result := range results {
				batch[i].done <- result
			}
			return err
		})
		if err != nil {
			r.end(err)
		}
	}
}

// exclusively lets nothing else into the log meanwhile.
func (r *reign) exclusively(work func() error) error {
	r.appending.Lock()
	defer r.appending.Unlock()
	if r.ctx.Err() != nil {
		return errNoLeader
	}
	return work()
}

func (r *reign) append(commands ...codec.Raw) ([]state.Result, error) {
	future := r.raft.Apply(codec.Marshal(state.Entry{Version: r.state().Format(), At: job.At(time.Now()), Commands: commands}), 0)
	if err := future.Error(); err != nil {
		return nil, err
	}
	return future.Response().([]state.Result), nil
}
