package test

import (
	"strings"
	"testing"
)

func TestASummarysReasonDoesNotQuoteTheRequest(t *testing.T) {
	c, owner, stranger := startForUsers(t)
	c.setParams("SECURE_JOB_INFO_LEVEL=1")
	owner.submit("-R", "select[model==SECRET]", "true")
	owner.submit("-R", "{select[model==SECRET]} || {select[type==SECRET]}", "true")
	owner.expectPrinted("model==SECRET", "bjobs", "-p")

	d := c.door().with(stranger.must("basalt", "web", "token"))
	for _, answer := range []string{
		stranger.must("bjobs", "-u", "all", "-p"),
		stranger.must("bjobs", "-u", "all", "-psum"),
		d.send("GET /jobs?user=all&explain=true", "").body,
		d.send("GET /jobs?user=all&explain=true&order=latest", "").body,
		d.send("GET /waits?user=all", "").body,
	} {
		if strings.Contains(answer, "SECRET") || !strings.Contains(answer, "The job could not run even on idle hosts") {
			t.Errorf("a stranger is told:\n%s", answer)
		}
	}
}
