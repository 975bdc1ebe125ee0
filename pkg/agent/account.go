package agent

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"basalt/pkg/client"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

// UserName asks the host's name service, and so knows NIS and LDAP users. lim's
// own user may have no name, as in a container, and then goes by its number.
func UserName(uid int) (string, error) {
	found, err := user.LookupId(strconv.Itoa(uid))
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown && uid == os.Geteuid() {
		return strconv.Itoa(uid), nil
	} else if err != nil {
		return "", err
	}
	return found.Username, nil
}

// account looks up who a job runs as. Nothing but the name comes from the order.
func (a *agent) account(spec *job.Spec) (account launch.Account, err error) {
	found, err := user.Lookup(spec.User)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown && spec.User == strconv.Itoa(os.Geteuid()) {
		account = launch.Account{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Home: "/"}
	} else if unknown {
		return account, cannotRun{fmt.Errorf("%s has no user %s", a.settings.Host, spec.User)}
	} else if err != nil {
		return account, err
	} else if account, err = accountOf(found); err != nil {
		return account, err
	}
	if account.UID == 0 && (!spec.Root || !a.allowsRoot()) {
		return account, cannotRun{fmt.Errorf("%s runs no job as root; its lsf.conf needs LSF_ROOT_USER=Y", a.settings.Host)}
	}
	return account, nil
}

func accountOf(found *user.User) (launch.Account, error) {
	groups, err := found.GroupIds()
	if err != nil {
		return launch.Account{}, err
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return launch.Account{}, err
		}
		ids = append(ids, uint32(id))
	}
	return launch.Account{UID: ids[0], GID: ids[1], Groups: ids[2:], Home: found.HomeDir}, nil
}

// allowsRoot reads the file again before it refuses, since badmin reconfig restarts no lim.
func (a *agent) allowsRoot() bool {
	if a.settings.Policy.RootJobs {
		return true
	}
	settings, _, err := client.ReadSettings(a.settings.EnvDir)
	return err == nil && settings.Policy.RootJobs
}
