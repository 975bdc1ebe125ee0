package simulation

import (
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/admit"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// request is a command that retries until it is answered.
type request struct {
	id, user string
	options  []job.Option // of a submission
	control  *state.Control
	answered bool
}

var jobKinds = []string{
	"", "", "n=2", "n=6 R=span[ptile=3]", "gpu=num=1", "gpu=num=1:mig=1", "gpu=num=1:mig=2", "gpu=num=1:mig=3", "gpu=num=2:mig=4/1", "gpu=num=1:mig=7",
	"n=2 R=span[ptile=1] gpu=num=1:mig=3",
}

func (w *world) ask() bool {
	r := &request{id: fmt.Sprint("r", len(w.asked)), user: pick(w, []string{"ann", "bo"})}
	if len(w.acknowledged) > 0 && w.chance(30) {
		action := pick(w, []job.Action{{Verb: job.Terminate}, {Verb: job.Terminate}, {Verb: job.Terminate, Force: true}, {Verb: job.Requeue}, {Verb: job.Stop}, {Verb: job.Resume}})
		id := w.acknowledged[max(len(w.acknowledged)-1-w.IntN(6), 0)]
		target := job.Target{ID: id, Indices: pick(w, []job.Ranges{nil, nil, nil, {{From: 1, To: 3, Step: 2}}})}
		r.control = &state.Control{Action: action, Targets: []job.Target{target}, Actor: state.Actor{User: r.user, Admin: true}}
		if action.Verb == job.Requeue {
			w.requeues[id]++
		}
	} else {
		words := pick(w, jobKinds) + " J=" + r.id + pick(w, []string{"", "", "", "[1-3]", "[1-4]%2"}) + pick(w, []string{"", "", " r="})
		if len(w.acknowledged) > 0 && w.chance(15) {
			words += fmt.Sprintf(" ti= w=%s(%d)", pick(w, []string{"done", "ended"}), pick(w, w.acknowledged))
		}
		for word := range strings.FieldsSeq(words) {
			name, value, _ := strings.Cut(word, "=")
			r.options = append(r.options, job.Option{Name: name, Value: value})
		}
	}
	w.asked, w.sent = append(w.asked, r), append(w.sent, r)
	w.note("request", r.id, r.options)
	return true
}

func (w *world) retry() (sent bool) {
	for _, r := range w.asked {
		if !r.answered && (w.calm || w.chance(30)) {
			w.sent, sent = append(w.sent, r), true
		}
	}
	return sent
}

// deliver takes any copy of a request to any master that believes that it leads.
func (w *world) deliver() bool {
	if len(w.sent) == 0 {
		return false
	}
	i, to := w.IntN(len(w.sent)), pick(w, w.reigns)
	r := w.sent[i]
	if w.sent = slices.Delete(w.sent, i, i+1); w.chance(10) {
		w.note("request lost")
	} else {
		w.serve(to, r)
	}
	return true
}

func (w *world) serve(to *reign, r *request) {
	command := state.Command{Request: state.KeyOf(r.user, r.id), Control: r.control}
	if w.bug == retryWithNewID {
		command.Request += state.RequestKey(fmt.Sprint(w.Uint64()))
	}
	answer := func(result state.Result) {
		switch {
		case result.Stale:
		case w.chance(15):
			w.note("answer lost")
		case !r.answered:
			if r.answered = true; result.Job != 0 {
				w.acknowledged, w.names[result.Job] = append(w.acknowledged, result.Job), r.id
			}
		}
	}
	if result, repeated := to.state.Receipt(command.Request); repeated {
		w.note("answer from a receipt")
		answer(result)
		return
	}
	if r.control == nil {
		context := admit.Context{State: to.state, Now: w.now + to.skew, Owner: conf.Person{Name: r.user}, Past: w.past}
		admitted, err := admit.Resolve(context, job.Spec{User: r.user, Dir: "/", Command: "true", Options: r.options})
		if err != nil {
			w.require(slices.ContainsFunc(r.options, func(o job.Option) bool { return o.Name == "w" }), "%v is refused: %v", r.options, err)
			r.answered = r.answered || to == w.leader()
			return
		}
		command.Batch = []state.Submit{{Spec: admitted.Spec, Bounded: true}}
		if w.bug == answerEarly {
			answer(state.Result{Job: to.state.LastID + 1})
		}
	}
	to.propose(command, answer)
}

// release resumes the jobs that were stopped and left so.
func (w *world) release(r *reign) {
	for j := range r.state.Unfinished() {
		if j.Held || j.Stopped {
			control := &state.Control{Action: job.Action{Verb: job.Resume}, Targets: []job.Target{{ID: j.ID}}, Actor: state.Actor{Admin: true}}
			r.propose(state.Command{Control: control}, nil)
		}
	}
}
