package job

import "cmp"

// Signalling returns the action of sending a signal, by name or number. KILL, STOP and CONT change a job's state.
func Signalling(name string) (Action, error) {
	signal, err := ParseSignal(name)
	verbs := map[string]Verb{"KILL": Terminate, "STOP": Stop, "CONT": Resume}
	return Action{Verb: cmp.Or(verbs[SignalName(signal)], Send), Signal: signal}, err
}
