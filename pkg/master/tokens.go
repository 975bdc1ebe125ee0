package master

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

const (
	day          = 24 * time.Hour
	maxTokenName = 100
)

var usualLives = map[api.Scope]time.Duration{api.PageScope: day / 2, api.ReadScope: 30 * day, api.FullScope: 30 * day, api.MetricsScope: 365 * day}

func describeToken(t *state.Token) api.Token {
	return api.Token{ID: t.ID(), User: t.User, Host: t.Host, Scope: api.Scope(t.Scope), Name: t.Name, Issued: t.Issued, Expires: t.Expires}
}

func (c *call) tokenLife(order api.TokenOrder) (time.Duration, error) {
	longest, limit := c.settings.Web.LongestToken(), "BASALT_WEB_TOKEN_DAYS"
	if order.Scope == api.MetricsScope { // it shows no job, and a lapse would blind the alerts
		longest, limit = conf.MaxTokenLife, "the limit"
	}
	switch usual, known := usualLives[order.Scope]; {
	case !known:
		return 0, api.Errorf("There is no scope %q; want full, read or metrics", text.Shorten(string(order.Scope)))
	case order.Life < 0 || order.Life > longest:
		return 0, api.Errorf("A token cannot last %.4g days, as %s is %d; ask for less", order.Life.Hours()/24, limit, longest/day)
	default:
		return cmp.Or(order.Life, min(usual, longest)), nil
	}
}

func issueToken(c *call, order api.TokenOrder) (issued api.IssuedToken, err error) {
	life, err := c.tokenLife(order)
	if err = cmp.Or(err, c.doors.trouble(), checkSize("token's name", order.Name, len(order.Name), maxTokenName)); err != nil {
		return issued, err
	} else if c.Caller.Token != "" {
		return issued, api.Errorf("%s: a token gives no other; run basalt web token", state.Denied)
	} else if len(order.Hash) != sha256.Size {
		return issued, api.Errorf("A token's hash has %d bytes, and not %d", sha256.Size, len(order.Hash))
	} else if err := c.checkReach(); err != nil && order.Scope == api.PageScope {
		return issued, err
	}
	now := max(job.At(time.Now()), c.view.Now)
	t := &state.Token{
		Hash: order.Hash, User: c.Caller.User, UID: c.Caller.UID, Groups: c.Caller.Groups, Host: c.from, Generation: c.view.Generation(c.from), Epoch: c.view.Epoch,
		Scope: string(order.Scope), Name: order.Name, Issued: now, Expires: now.Add(life), Yields: order.Scope == api.PageScope,
	}
	_, err = c.change(func() (state.Command, error) {
		command := state.Command{Token: &state.TokenChange{Issue: t}}
		if actor := c.actor(); order.Scope == api.FullScope && (actor.Admin || len(actor.Queues) > 0) {
			command.Deed = c.deed(state.OfMaster, "was asked for the token "+t.ID(), t.Name, c.settings.Host)
		}
		return command, nil
	})
	if err != nil {
		return issued, err
	}
	slog.Info("issued a token", "id", t.ID(), "user", t.User, "from", t.Host, "scope", t.Scope, "expires", t.Expires.Local())
	return api.IssuedToken{Token: describeToken(t), Leader: c.settings.Host, URL: c.webURL(c.settings.Host, c.from)}, nil
}

// chooseTokens returns them by hash. One that the caller may not see is as one that does not exist.
func (c *call) chooseTokens(q api.TokenQuery) ([]*state.Token, error) {
	admin := c.admin()
	if q.User != "" && q.User != c.Caller.User && !admin {
		return nil, c.notAdmin()
	} else if q.User == "" && (len(q.IDs) == 0 || !admin) {
		q.User = c.Caller.User
	}
	found := map[string]bool{}
	for _, id := range q.IDs {
		found[id] = false
	}
	tokens := slices.DeleteFunc(c.view.GoodTokens(job.At(time.Now())), func(t *state.Token) bool {
		if q.User != "" && q.User != api.AllUsers && t.User != q.User || !admin && t.User != c.Caller.User {
			return true
		}
		id := t.ID()
		_, named := found[id]
		if named {
			found[id] = true
		}
		return len(q.IDs) > 0 && !named
	})
	if i := slices.IndexFunc(q.IDs, func(id string) bool { return !found[id] }); i >= 0 {
		return nil, &api.Error{Message: fmt.Sprintf("No token that you may see has the ID %.12q", q.IDs[i]), Advice: "basalt web list shows them."}
	}
	return tokens, nil
}

func describeTokens(tokens []*state.Token) (list []api.Token) {
	for _, t := range tokens {
		list = append(list, describeToken(t))
	}
	slices.SortStableFunc(list, func(a, b api.Token) int { return cmp.Compare(a.Issued, b.Issued) })
	return list
}

func listTokens(c *call, q api.TokenQuery) ([]api.Token, error) {
	tokens, err := c.chooseTokens(q)
	return describeTokens(tokens), err
}

func revokeTokens(c *call, q api.TokenQuery) ([]api.Token, error) {
	var tokens []*state.Token
	_, err := c.change(func() (_ state.Command, err error) {
		tokens, err = c.chooseTokens(q)
		command, owners := state.Command{Token: &state.TokenChange{}}, map[string]bool{}
		for _, t := range tokens {
			command.Token.Revoke, owners[t.User] = append(command.Token.Revoke, t.Hash), true
		}
		if delete(owners, c.Caller.User); len(owners) > 0 {
			command.Deed = c.deed(state.OfMaster, "had tokens revoked", text.Shorten(strings.Join(slices.Sorted(maps.Keys(owners)), " ")), c.settings.Host)
		} else if len(tokens) == 0 {
			command.Token = nil
		}
		return command, err
	})
	if err != nil {
		return nil, err
	}
	for _, t := range tokens {
		slog.Info("revoked a token", "id", t.ID(), "user", t.User, "by", c.Caller.User)
	}
	return describeTokens(tokens), nil
}
