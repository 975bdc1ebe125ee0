package basalt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"basalt/pkg/agent"
	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/trust"
)

// askLeader sends a request to one master after another, until the leader answers. The caller closes the connection.
func askLeader(ctx context.Context, settings *conf.Settings, dial func(ctx context.Context, name, address string) (net.Conn, error), request, result any) (net.Conn, error) {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		var failures []error
		for _, name := range settings.Policy.Masters {
			conn, err := dial(ctx, name, settings.MasterAddress(name))
			if err == nil {
				if err = cmp.Or(conn.SetDeadline(time.Now().Add(time.Minute)), codec.Write(conn, request)); err == nil {
					err = readReply(conn, result)
				}
				if err == nil {
					return conn, conn.SetDeadline(time.Time{})
				}
				conn.Close()
			}
			if refusal, refused := errors.AsType[*api.Error](err); refused && !refusal.Retry || errors.Is(err, trust.ErrToken) {
				return nil, err
			}
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
		if time.Since(began) > settings.Retry {
			return nil, fmt.Errorf("no master leads:\n%w", errors.Join(failures...))
		}
	}
}

func readReply(conn net.Conn, result any) error {
	var reply api.Reply
	if err := codec.Read(conn, api.MaxRequest, &reply); err != nil {
		return fmt.Errorf("no answer came: %w", err)
	} else if reply.Error != nil {
		return reply.Error
	}
	return codec.Unmarshal(reply.Result, result)
}

// steward asks the leader with the key of a master on this machine.
func steward(ctx context.Context, request api.Stewardship, result any) (net.Conn, error) {
	cluster, err := client.New()
	if err != nil {
		return nil, err
	}
	settings := cluster.Settings
	local := localMasters(settings)
	if len(local) == 0 {
		return nil, fmt.Errorf("no master's key can be read here; run this as root on one of %v", settings.Policy.Masters)
	}
	keys, err := trust.Load(settings.Dirs(local[0]).Keys(), trust.Master)
	if err != nil {
		return nil, err
	}
	request.User = userName()
	return askLeader(ctx, settings, func(ctx context.Context, name, address string) (net.Conn, error) {
		return keys.Dial(ctx, name, address, trust.Steward)
	}, request, result)
}

// localMasters returns those whose keys the caller can reach. A local cluster has them all.
func localMasters(settings *conf.Settings) []string {
	return slices.DeleteFunc(slices.Clone(settings.Policy.Masters), func(name string) bool {
		_, err := trust.LoadAuthority(settings.Dirs(name).Keys())
		return errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission)
	})
}

func userName() string {
	caller, _ := agent.Identify(uint32(os.Geteuid()))
	return cmp.Or(caller.User, fmt.Sprint(os.Geteuid()))
}
