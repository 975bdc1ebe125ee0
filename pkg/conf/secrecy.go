package conf

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Sight is how much of a job somebody may see.
type Sight int

// The sights, from the least.
const (
	Hidden  Sight = iota
	Summary       // whose it is, its name, queue, project, status, hosts, times and use
	Details       // all but its script and environment
)

// sightsByLevel is IBM's table for SECURE_JOB_INFO_LEVEL.
var sightsByLevel = [...]struct{ sameGroup, others Sight }{
	{Details, Details},
	{Details, Summary},
	{Details, Hidden},
	{Summary, Hidden},
	{Hidden, Hidden},
	{Summary, Summary},
}

// Role is a kind of administrator, in the words of ENABLE_JOB_INFO_BY_ADMIN_ROLE.
type Role string

// The roles that Basalt has.
const (
	QueueAdmin   Role = "queue"
	ClusterAdmin Role = "cluster"
)

// Sights returns what a user sees of the jobs of those who share a user group with them, and of all others.
func (p *Params) Sights() (sameGroup, others Sight) {
	sights := sightsByLevel[p.JobInfoLevel]
	return sights.sameGroup, sights.others
}

// KeepsSecrets reports whether anything about jobs is kept from some users.
func (p *Params) KeepsSecrets() bool { return p.JobInfoLevel > 0 || p.HistoryAccess != "" }

// OwnHistoryOnly reports whether users find only their own jobs in history, whatever the level.
func (p *Params) OwnHistoryOnly() bool { return p.HistoryAccess == "Y" }

func (p *Params) setSecrecy(key, value string) error {
	switch key {
	case "SECURE_JOB_INFO_LEVEL":
		return setInt(&p.JobInfoLevel, value, 0, len(sightsByLevel)-1)
	case "SECURE_INFODIR_USER_ACCESS":
		return p.setHistoryAccess(value)
	}
	return p.setInformedRoles(value)
}

func (p *Params) setHistoryAccess(value string) error {
	if strings.EqualFold(value, "G") {
		p.HistoryAccess = "G"
		return nil
	}
	var own bool
	if setBool(&own, value) != nil {
		return errors.New("want Y, N or G")
	}
	p.HistoryAccess = ""
	if own {
		p.HistoryAccess = "Y"
	}
	return nil
}

func (p *Params) setInformedRoles(value string) (err error) {
	p.InformedRoles = nil
	if isOff(value) {
		return nil
	}
	for _, word := range list(strings.ToLower(value)) {
		switch role := Role(word); role {
		case QueueAdmin, ClusterAdmin:
			p.InformedRoles = append(p.InformedRoles, role)
		case "usergroup":
			err = warning("GROUP_ADMIN is not implemented, so the role usergroup lets nobody see more; remove that word")
		default:
			return errors.New("want some of: usergroup queue cluster")
		}
	}
	slices.Sort(p.InformedRoles)
	return err
}

func (p *Params) secrecySettings() []Setting {
	if !p.KeepsSecrets() {
		return nil
	}
	var roles []string
	for _, role := range p.InformedRoles {
		roles = append(roles, string(role))
	}
	return []Setting{
		{"SECURE_JOB_INFO_LEVEL", strconv.Itoa(p.JobInfoLevel)},
		{"SECURE_INFODIR_USER_ACCESS", p.HistoryAccess},
		{"ENABLE_JOB_INFO_BY_ADMIN_ROLE", strings.Join(roles, " ")},
	}
}
