package agent

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/trust"
	"basalt/test/fuzzing"
)

// The first byte chooses among a spool's journal, a ticket, a token for joining and an elim's output.
func FuzzWhatLimReads(f *testing.F) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	dir := f.TempDir()
	authority, err := trust.NewAuthority("lab")
	if err != nil || authority.Enrol(dir, "m", trust.Master) != nil {
		f.Fatal("no keys: ", err)
	}
	keys, err := trust.Load(dir, trust.Master)
	if err != nil {
		f.Fatal(err)
	}
	issued := api.Ticket{User: "ann", To: "a", Purpose: api.ToPeek, Expires: 1}
	ticket, err := keys.Sign(issued)
	token, tokenErr := authority.Invite(trust.Invitation{Host: "a"})
	spool, spoolErr := launch.OpenSpool(dir, "res")
	elim := filepath.Join(dir, "elim")
	if err := errors.Join(err, tokenErr, spoolErr, os.WriteFile(elim, []byte("#!/bin/sh\nexec cat \"$0.out\"\n"), 0o700)); err != nil {
		f.Fatal(err)
	}
	var journal bytes.Buffer
	for _, frame := range []launch.Journal{
		{Order: &launch.Order{Version: 1, Grants: []job.Grant{{GPU: "a0"}}}}, {Plan: &launch.Plan{Argv: []string{"true"}}}, {Launching: true}, {Start: &job.Start{PID: 7}}, {End: &job.End{Code: 3}},
	} {
		_ = codec.Write(&journal, frame) // a buffer takes everything
		f.Add(uint8(0), bytes.Clone(journal.Bytes()))
	}
	f.Add(uint8(1), ticket)
	f.Add(uint8(1), []byte{0, 9, 1})
	f.Add(uint8(2), []byte(token))
	f.Add(uint8(3), []byte("2 a 1 b x\n\nbad\n1 c 2\r\n-1\n"))
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		fuzzing.Frugal(t, len(input), func() {
			switch which % 4 {
			case 0:
				checkJournal(t, spool, filepath.Join(dir, "spool", "1.1.journal"), input)
			case 1:
				for _, signed := range [][]byte{input, changed(ticket, input)} {
					if got := (api.Ticket{}); keys.Verify(signed, &got) == nil && !reflect.DeepEqual(got, issued) {
						t.Fatalf("%+v passes, and was never signed", got)
					}
				}
			case 2:
				for _, token := range []string{string(input), string(changed([]byte(token), input))} {
					applicant, unreadable := trust.NewApplicant(token)
					if got, err := authority.Check(applicant.Application); err == nil && (unreadable != nil || got.Host != "a" || got.Master) {
						t.Fatalf("%+v passes, and was never signed", got)
					}
				}
			default:
				checkElim(t, elim, input)
			}
		})
	})
}

// changed lets the input spoil what has been signed, since keys are new in each process.
func changed(signed, input []byte) []byte {
	signed = bytes.Clone(signed)
	for i := 0; i+2 < len(input); i += 3 {
		signed[(int(input[i])<<8|int(input[i+1]))%len(signed)] ^= input[i+2]
	}
	return signed
}

// checkJournal wants rubbish after a journal's last frame to undo nothing that keeps a job from starting twice.
func checkJournal(t *testing.T, spool *launch.Spool, path string, content []byte) {
	read := func(content []byte) ([]*launch.Run, error) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return spool.Runs()
	}
	runs, err := read(content)
	if left, _ := os.ReadFile(path); (err != nil || len(runs) > 0) && !bytes.Equal(left, content) {
		t.Fatal("reading has changed the journal")
	} else if len(runs) > 0 && runs[0].Order == nil {
		t.Fatal("a run has no order")
	}
	var launched bytes.Buffer
	_ = codec.Write(&launched, launch.Journal{Order: &launch.Order{Version: 1}, Plan: &launch.Plan{}, Launching: true}) // a buffer takes everything
	if runs, err := read(append(launched.Bytes(), content...)); err == nil && (len(runs) != 1 || !runs[0].Launching) {
		t.Fatalf("a run that was launched is read as %+v", runs)
	}
}

func checkElim(t *testing.T, program string, output []byte) {
	a := &agent{settings: &conf.Settings{}, indices: map[string]map[string]string{}, load: &host.Load{}, news: daemon.NewBell()}
	if err := os.WriteFile(program+".out", output, 0o600); err != nil {
		t.Fatal(err)
	}
	_ = a.runElim(t.Context(), program) // a line that is too long ends it
	for name, value := range a.load.Site {
		if len(a.load.Site) > maxIndices || len(strings.Fields(name+" "+value)) != 2 || !bytes.Contains(output, []byte(name)) {
			t.Fatalf("%q gives %q", output, a.load.Site)
		}
	}
}
