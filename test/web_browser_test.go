//go:build web

package test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
)

// browser is headless Chromium, logged in to a cluster's page. Any exception or breach of the page's policy fails the test.
type browser struct {
	*cluster
	ctx context.Context
}

func (c *cluster) browse() browser {
	c.t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"), chromedp.Flag("no-proxy-server", true))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b, messages := browser{c, ctx}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.IsException() || message.Type == chromedp.ConsoleError && message.Source != "network" {
				c.t.Errorf("the page says: %v", message)
			}
		}
	})
	c.t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
	})
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(c.must("basalt", "web")))
	b.sees(".live", "Live from")
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.succeeds(chromedp.Do(b.ctx, steps...))
}

func (b browser) evaluate(expression string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b browser) finds(expression, want string) {
	b.t.Helper()
	b.await(expression, func() error {
		got, err := b.evaluate(expression)
		if err != nil || strings.Contains(got, want) {
			return err
		}
		return differs(got, want)
	})
}

// sees waits until the text of some elements holds what is wanted.
func (b browser) sees(selector, want string) {
	b.t.Helper()
	b.finds(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent).join('|')", selector), want)
}

func (b browser) counts(selector string, want int) {
	b.t.Helper()
	b.finds(fmt.Sprintf("`<${document.querySelectorAll(%q).length}>`", selector), fmt.Sprintf("<%d>", want))
}

func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func TestThePageFollowsJobsByKeyboard(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b>&amp;`
	c := startCluster(t, "--slots", "8", "--gpus", "A100-80GB:1")
	b := c.browse()
	b.finds("location.search + '|' + location.pathname + '|' + document.cookie + '|'", "|/||")
	b.counts(".block[data-state=idle]", 7)

	c.submit("-J", markup, "-W", "30", "-gpu", "num=1:mig=4/4", untilFinish)
	c.submit("-J", "small", "-W", "10", "-gpu", "num=1:mig=2/2", untilFinish)
	b.sees(".block[data-job='1'][data-status=RUN]", markup)
	b.sees(".block[data-job='2'][data-status=RUN]", "small")
	b.counts(".block[data-state=idle]", 1)
	large := c.submit("-J", markup, "-gpu", "num=1:mig=7/7", "true")
	b.sees(".block[data-state=reserved]", large)

	b.press(kb.ArrowRight + kb.ArrowRight + kb.Enter)
	b.sees("dialog[open]", "Dispatched to host1 GPU 0 (2g)")
	b.press(kb.Escape)
	b.counts("dialog[open]", 0)
	b.finds("location.hash + '|' + document.activeElement.dataset.job", "#gpus|2")

	b.press("2")
	reason := strings.TrimSuffix(strings.TrimSpace(strings.Split(c.must("bjobs", "-p", "-noheader", large), "\n")[1]), ";")
	b.sees(".reasons", reason)
	b.sees(".lane[data-job='3'] .bar", "1 "+markup+"|2 small|3 starts in ")
	b.press(kb.ArrowRight + kb.Enter)
	b.sees("dialog[open] .why", reason)
	b.sees("dialog[open] .name", markup)
	b.counts("main img, dialog img", 0)

	c.touch("finish")
	b.sees("dialog[open] .history", "Done")
	b.press(kb.Escape)
	b.sees("main", "Nothing waits")
	b.press("3")
	b.counts("tbody [data-status=DONE]", 3)
	b.press("/" + kb.Backspace + "small") // chromedp types a key even if the page has taken it
	b.counts("tbody tr", 1)
	b.press(kb.Enter + "4")
	b.sees("tbody .user", c.show("1", "user"))
	b.press("1")
	b.counts(".block[data-state=idle]", 7)

	const ground = "getComputedStyle(document.body).backgroundColor"
	before := sure(b.evaluate(ground))(t)
	b.press("t")
	b.finds(fmt.Sprintf("%s !== %q", ground, before), "true")
	b.finds("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))", "true")

	c.must("basalt", "web", "revoke", "--all")
	b.sees(".notice", "This login has ended")
}

func TestThePageFindsTheNextLeader(t *testing.T) {
	c := startCluster(t, "--masters", "3")
	b, first := c.browse(), c.leader()
	b.press("3")
	c.kill(daemon.Master, first)
	c.submit("-J", "afterwards", "true")
	b.sees(".live", "Live from "+c.leader())
	b.sees("tbody", "afterwards")
	b.sees(".notice", first+" does not answer")

	c.up()
	second := c.leader()
	c.await("a handover, after which the page is on a follower", func() error {
		_, err := client.Call(t.Context(), &client.Client{RunDir: c.dirs(second).Run, Patience: patience}, api.HandOver, second)
		return cmp.Or(err, differs(fmt.Sprint(c.leader() == second), "false"))
	})
	b.sees(".live", "Live from "+c.leader())
	b.finds("location.pathname + location.search + location.hash", "/#jobs")

	b.do(chromedp.Click("#leave"))
	b.sees("body", "basalt web prints a link")
	if tokens := strings.Fields(c.must("basalt", "web", "list")); slices.Contains(tokens, "page") {
		t.Errorf("the link is still good: %v", tokens)
	}
}
