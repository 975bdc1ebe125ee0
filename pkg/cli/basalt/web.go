package basalt

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/text"
)

func webCommands() []*cli.Command {
	life := func(usual string) cli.Flag {
		return &cli.StringFlag{Name: "expires", Usage: "how long it lasts, `TIME` such as 90m, 12h or 7d", DefaultText: usual}
	}
	user := &cli.StringFlag{Name: "user", Usage: "for administrators: those of this `USER`, or of all"}
	return []*cli.Command{{
		Name: "web", Usage: "print a link that logs you in to the cluster's web page", Action: printLink, Flags: []cli.Flag{life("12h")},
		Subcommands: []*cli.Command{
			{Name: "token", Usage: "print a token with your rights, for the JSON API or for Prometheus", Action: printToken, Flags: []cli.Flag{
				&cli.StringFlag{Name: "scope", Value: string(api.FullScope), Usage: "what it may do: full, read or metrics"},
				&cli.StringFlag{Name: "name", Usage: "a `NAME` by which to know it in the list"},
				life("30d, or 365d for metrics"),
			}},
			{Name: "url", Usage: "print where the masters serve, with the leader first", Action: printURLs},
			{Name: "list", Usage: "list your links and tokens", Action: listTokens, Flags: []cli.Flag{user}},
			{Name: "revoke", Usage: "revoke links and tokens, at once", ArgsUsage: "ID...", Action: revokeTokens, Flags: []cli.Flag{
				&cli.BoolFlag{Name: "all", Usage: "all of yours, in place of IDs"}, user,
			}},
		},
	}}
}

func ask[Args, Result any](c *cli.Context, method api.Method[Args, Result], args Args) (result Result, err error) {
	cluster, err := client.New()
	if err == nil {
		result, err = client.Call(c.Context, cluster, method, args)
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Advice != "" {
		err = fmt.Errorf("%w. %s", err, refusal.Advice)
	}
	return result, err
}

func parseLife(written string) (life time.Duration, err error) {
	if count, inDays := strings.CutSuffix(strings.ToLower(written), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		life = time.Duration(days) * 24 * time.Hour
	} else if written != "" {
		life, err = time.ParseDuration(count)
	}
	if err != nil || written != "" && life <= 0 {
		return 0, fmt.Errorf("--expires %q: want a time such as 90m, 12h or 7d", written)
	}
	return life, nil
}

// issue makes the secret here, so that no master ever has it on disk.
func issue(c *cli.Context, scope api.Scope) (secret string, _ api.IssuedToken, err error) {
	order := api.TokenOrder{Scope: scope, Name: c.String("name")}
	if order.Life, err = parseLife(c.String("expires")); err != nil {
		return "", api.IssuedToken{}, err
	}
	secret = "basalt_" + rand.Text()
	hash := sha256.Sum256([]byte(secret))
	order.Hash = string(hash[:])
	issued, err := ask(c, api.IssueToken, order)
	return secret, issued, err
}

const minute = "2006-01-02 15:04"

func printLink(c *cli.Context) error {
	if c.Args().Present() {
		return unknownCommand(c)
	}
	secret, issued, err := issue(c, api.PageScope)
	if err != nil {
		return err
	} else if _, err := fmt.Printf("%s/login?token=%s\n", issued.URL, secret); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Whoever has this link can see the cluster as %s, until %s.\n", text.Printable(issued.Token.User), issued.Token.Expires.Local().Format(minute))
	if at, err := url.Parse(issued.URL); err == nil && at.Scheme == "http" {
		fmt.Fprintf(os.Stderr, "It works on the machine of %s. From another, run ssh -L %s:%s to that one, and put localhost in place of %s.\n", issued.Leader, at.Port(), at.Host, at.Hostname())
	}
	return nil
}

func printToken(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	secret, issued, err := issue(c, api.Scope(strings.ToLower(c.String("scope"))))
	if err != nil {
		return err
	} else if _, err := fmt.Println(secret); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "This is the token %s, for %s until %s. It is not shown again.\n", issued.Token.ID, cmp.Or(issued.URL, "the loopback of "+issued.Leader), issued.Token.Expires.Local().Format(minute))
	return nil
}

func printURLs(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	urls, err := ask(c, api.WebURLs, api.None{})
	if err == nil {
		_, err = fmt.Println(strings.Join(urls, "\n"))
	}
	return err
}

func listTokens(c *cli.Context) error {
	if err := checkOperands(c); err != nil {
		return err
	}
	tokens, err := ask(c, api.Tokens, api.TokenQuery{User: c.String("user")})
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tUSER\tFROM_HOST\tSCOPE\tISSUED\tEXPIRES\tNAME")
	for _, t := range tokens {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", t.ID, text.Printable(t.User), t.Host, t.Scope,
			t.Issued.Local().Format(minute), t.Expires.Local().Format(minute), cmp.Or(text.Printable(t.Name), "-"))
	}
	return table.Flush()
}

func revokeTokens(c *cli.Context) error {
	ids := strings.Fields(strings.ToLower(strings.Join(c.Args().Slice(), " ")))
	if c.Bool("all") == (len(ids) > 0) {
		return errors.New("want the IDs that basalt web list shows, or else --all")
	}
	tokens, err := ask(c, api.RevokeTokens, api.TokenQuery{IDs: ids, User: c.String("user")})
	for _, t := range tokens {
		fmt.Printf("The token %s of %s is revoked.\n", t.ID, text.Printable(t.User))
	}
	return err
}
