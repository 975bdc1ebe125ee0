package job

import "time"

// DeviceUse is one task's use of one GPU or MIG device.
type DeviceUse struct {
	Task       int
	GrantIndex int
	Grant      Grant
	Device     Device // zero until the job has started
}

// maxUses bounds a listing that would repeat every device for each of very many tasks.
const maxUses = 1 << 14

// DeviceUses lists the devices of each task of a job that has an allocation.
func (j *Job) DeviceUses() (uses []DeviceUse) {
	var devices []DeviceUse
	for i, grant := range j.Allocation.Grants {
		started := j.Start.DevicesOf(i)
		for n := range grant.Count {
			use := DeviceUse{GrantIndex: i, Grant: grant}
			if n < len(started) {
				use.Device = started[n]
			}
			devices = append(devices, use)
		}
	}
	for task := 0; task < j.Spec.Tasks && len(devices) > 0 && len(uses) < maxUses; task++ {
		from, to := j.Spec.Needs.GPU.Share(task, j.Spec.Tasks)
		for _, use := range devices[from:to] {
			use.Task = task
			uses = append(uses, use)
		}
	}
	return uses
}

// PendTime returns how long the job waited, or has waited by now.
func (j *Job) PendTime(now Time) time.Duration {
	switch {
	case j.Allocation != nil:
		now = j.Allocation.At
	case j.End != nil:
		now = j.End.At
	}
	return now.Sub(j.SubmittedAt)
}

// RunTime returns how long the job ran, or has run by now.
func (j *Job) RunTime(now Time) time.Duration {
	if j.Allocation == nil {
		return 0
	}
	if j.End != nil {
		now = j.End.At
	}
	return now.Sub(j.Allocation.At)
}
