package conf

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// A guard is a parameter of LSF's that protects or limits. One that Basalt does not implement is an error, unless its value turns it off.
// These list them by file. A column or key that can only be a limit, as in lsb.hosts or a Limit, needs no entry.
var (
	settingsGuards = strings.Fields(`LSB_MAILSIZE_LIMIT LSF_BIND_JOB`)

	// jobGuards may stand in lsb.params, lsb.queues or lsb.applications.
	jobGuards = strings.Fields(`MAX_JOB_PREEMPT MAX_TOTAL_TIME_PREEMPT NO_PREEMPT_FINISH_TIME NO_PREEMPT_INTERVAL NO_PREEMPT_RUN_TIME
		JOB_PREPROC_TIMEOUT JOB_POSTPROC_TIMEOUT`)

	paramsGuards = append(strings.Fields(`DEFAULT_USER_GROUP GLOBAL_EXIT_RATE GLOBAL_LIMITS JOB_POSITION_CONTROL_BY_ADMIN
		JOB_RUNLIMIT_RATIO MAX_PEND_SLOTS PRIVILEGED_USER_FORCE_BKILL`), jobGuards...)

	profileGuards = append(strings.Fields(`BIND_JOB CONTAINER DATA_TRANSFER HOST_PRE_EXEC HOSTLIMIT_PER_JOB INTERRUPTIBLE_BACKFILL
		JOB_SIZE_LIST MAX_SLOTS_IN_POOL MEMLIMIT_TYPE RESUME_COND SLOT_POOL SLOT_SHARE STOP_COND
		TERMINATE_WHEN USE_PAM_CREDS`), jobGuards...)

	// alarms are named like limits, but LSF only shows them and acts on none.
	alarms = strings.Fields(`PEND_TIME_LIMIT ELIGIBLE_PEND_TIME_LIMIT`)

	loadIndices = strings.Fields(`R15S R1M R15M UT PG IO LS IT TMP SWP MEM`)
)

// isUnlimited reports whether the value of an amount or a threshold sets no bound. 0 does.
func isUnlimited(value string) bool {
	switch strings.ToLower(strings.Trim(value, `"'()/- `+"\t")) {
	case "", "unlimited", "infinit", "infinite", "infinity", strconv.Itoa(maxInt): //nolint:misspell // as LSF spells it
		return true
	}
	return false
}

// isOff reports whether a value turns its parameter off.
func isOff(value string) bool {
	return isUnlimited(value) || slices.Contains([]string{"n", "no", "none", "0"}, strings.ToLower(strings.Trim(value, `"'`)))
}

// guardAmount is the verdict on a bound that is not implemented.
func guardAmount(value string) error {
	if isUnlimited(value) {
		return nil
	}
	return errGuard
}

// guard corrects a setter's ErrUnimplemented, if the key is one of guards.
func guard(err error, guards []string, key, value string) error {
	switch {
	case !errors.Is(err, ErrUnimplemented) || !slices.Contains(guards, key):
		return err
	case isOff(value):
		return nil
	}
	return errGuard
}

// guardSetting is the verdict on a line of lsf.conf that no setter has taken.
func guardSetting(key, value string) error {
	words := list(strings.ToUpper(value))
	switch key {
	case "LSF_ENV_OVERRIDE", "LSB_BWAIT_IN_JOBS", "LSB_MOD_ALL_JOBS": // each allows users something, so N is the restriction
		if alwaysSo(value, false) == nil {
			return errGuard
		}
		return alwaysSo(value, true)
	case "LSF_HPC_EXTENSIONS":
		if slices.Contains(words, "TASK_MEMLIMIT") || slices.Contains(words, "TASK_SWAPLIMIT") {
			return errGuard
		}
	case "LSF_STRICT_CHECKING", "LSF_AUTH_DAEMONS", "LSF_REJECT_NONLSFHOST":
		return nil // every connection has mutual TLS, whatever these say
	}
	return guard(ErrUnimplemented, settingsGuards, key, value)
}

// isThreshold reports whether a queue's key is a load index: one of LSF's, or of the site's.
func (l *loader) isThreshold(key string) bool {
	for _, r := range l.Resources {
		if r.Dynamic && strings.EqualFold(r.Name, key) {
			return true
		}
	}
	return slices.Contains(loadIndices, key)
}
