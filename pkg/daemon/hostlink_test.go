package daemon

import (
	"io"
	"net"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/trust"
)

func TestAnAnswerOutlastsALinkThatEndsAndNotOneThatIsCut(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	authority, err := trust.NewAuthority("c")
	must(err)
	dir, keys := t.TempDir()+"/keys", map[trust.Role]*trust.Credentials{}
	for _, role := range []trust.Role{trust.Host, trust.Master} {
		must(authority.Enrol(dir, "m", role))
		keys[role], err = trust.Load(dir, role)
		must(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	calls := make(chan net.Conn)
	go Accept(t.Context(), listener, keys[trust.Master], func(conn net.Conn, protocol trust.Protocol, _ trust.Identity) {
		if protocol == trust.Calls {
			session, _ := MasterSession(conn)
			call, _ := session.Accept()
			calls <- call
		}
	})
	for _, cut := range []bool{false, true} {
		link, err := DialLink(t.Context(), keys[trust.Host], api.MasterAddress{Name: "m", Address: listener.Addr().String()})
		must(err)
		call, err := link.Call()
		must(err)
		_, err = call.Write([]byte("?"))
		must(err)
		served, want := <-calls, ""
		if !cut {
			link.Close()
			want = "the answer"
			_, _ = io.WriteString(served, want) // the reader notices a failure
			served.Close()
		}
		link.Cut()
		if got, _ := io.ReadAll(call); string(got) != want {
			t.Errorf("cut is %v, and %q has arrived", cut, got)
		}
	}
}
