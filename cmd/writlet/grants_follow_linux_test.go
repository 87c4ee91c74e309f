package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// A served is a running "serve", with a client.
type served struct {
	account
	*mcp.ClientSession
	t    *testing.T
	told chan struct{} // that the tools have changed
}

func newServed(t *testing.T, flags ...string) served {
	s := served{account: newAccount(t, nil), t: t, told: make(chan struct{}, 8)}
	stderr, err := os.Create(s.dir + "/stderr")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stderr.Close() }()
	cmd := s.command("writlet", append([]string{"serve"}, flags...)...)
	cmd.Stderr = stderr
	options := &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { s.told <- struct{}{} },
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, options)
	if s.ClientSession, err = client.Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s served) call(pattern, tool string, args object) string {
	s.t.Helper()
	result, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		s.t.Fatal(err)
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if !regexp.MustCompile(pattern).MatchString(text) {
		s.t.Errorf("%s: want %q in %s", tool, pattern, text)
	}
	return text
}

func (s served) job(script string) {
	s.t.Helper()
	s.call("Started", "bash", object{"command": script, "background": true})
}

// allow returns once the server has taken up what "policy allow" did.
func (s served) allow(args ...string) {
	s.t.Helper()
	s.expect(0, "", "writlet", append([]string{"policy", "allow"}, args...)...)
	<-s.told
}

func (s served) prints(pattern string) {
	s.t.Helper()
	eventually(s.t, "the server prints "+pattern, func() bool {
		text, _ := os.ReadFile(s.dir + "/stderr") // it is tried again
		return regexp.MustCompile(pattern).Match(text)
	})
}

func TestServeTakesUpASavedGrantAndKeepsItsJobs(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	notes := object{"path": s.dir + "/home/notes"}
	s.call("denied", "read_file", notes)
	s.job("sleep 600")
	s.allow("{files: {read: ~/notes}}")
	s.call("outside", "read_file", notes)
	s.call("outside", "bash", object{"command": "cat ~/notes"})
	s.job("sleep 600")
	s.allow("{exec: {env: PRIVATE}}")
	s.call("still running", "job_output", object{"id": "job-2"})

	s.allow("--remove", "1")
	s.call("denied", "read_file", notes)
	s.call("stopped: the user removed a saved grant", "job_output", object{"id": "job-2", "wait": 30})
	s.call("still running", "job_output", object{"id": "job-1"}) // which never had it
	s.prints("jobs that had it are stopped")
	s.call("host-only", "bash", object{"command": "printenv PRIVATE"})
	s.call("Expires in: 21(59|60)h", "permissions", object{})
	s.expect(0, "", "writlet", "log", "verify")
}

func TestServeKeepsNoRemovedGrantWhenItCannotIssueAnew(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	s.allow("{files: {read: ~/notes}}")
	s.allow("{files: {read: data/}}")
	s.expect(0, "", "ln", "-s", ".", "data")
	s.expect(0, "", "writlet", "policy", "allow", "--remove", "1")
	s.prints("could not be taken up.*every call is refused")
	eventually(t, "the grant goes", func() bool {
		return !strings.Contains(s.call("", "read_file", object{"path": s.dir + "/home/notes"}), "outside")
	})
}

func TestServeTakesUpAGrantOnceItsStoreIsBack(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	counters := s.stateDir() + "/store/counters"
	s.expect(0, "", "mv", counters, "../counters")
	s.expect(0, "", "writlet", "policy", "allow", "{files: {read: ~/notes}}")
	s.prints("could not be taken up")
	s.expect(0, "", "mv", "../counters", counters)
	eventually(t, "the grant holds", func() bool {
		return strings.Contains(s.call("", "read_file", object{"path": s.dir + "/home/notes"}), "outside")
	})
}

func TestRevokingAnyTokenOfAServerStopsAllItsJobs(t *testing.T) {
	for i, name := range []string{"first", "second"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServed(t)
			// A lock is free once its job's processes are gone.
			isHeld := func(lock string) bool {
				_, status := s.run("flock", "-n", lock, "true")
				return status != 0
			}
			s.job("flock a sleep 600")
			s.allow("{files: {read: ~/notes}}")
			s.job("flock b sleep 600")
			eventually(t, "both jobs run", func() bool { return isHeld("a") && isHeld("b") })

			log, _ := s.run("writlet", "log", "show", "--json")
			var links []string
			for _, m := range regexp.MustCompile(`"token":"(\w+)"`).FindAllStringSubmatch(log, -1) {
				if !slices.Contains(links, m[1]) {
					links = append(links, m[1])
				}
			}
			if len(links) != 3 { // the first is from setting up the account
				t.Fatalf("the log has the links %q", links)
			}
			s.expect(0, "", "writlet", "token", "revoke", links[1+i])
			eventually(t, "both jobs stop", func() bool { return !isHeld("a") && !isHeld("b") })
			s.prints("revoked.*every call is refused until this server is started again")
			s.call("denied", "bash", object{"command": "true"})
		})
	}
}

func TestACommandIsToldOfItsNewSandbox(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3")
	testenv.Program(t, "curl")
	s, port := newServed(t), freePort(t)
	get := "curl -fsS 127.0.0.1:" + port + "/readme"
	s.job("python3 -m http.server -b 127.0.0.1 " + port)
	s.call("^inside$", "bash", object{"command": fmt.Sprintf("until %s 2>/dev/null; do sleep 0.05; done", get)})
	s.allow("{files: {read: ~/notes}}")
	text := s.call("(?s)job-1 serves it.*new sandbox.*/tmp", "bash", object{"command": get})
	if strings.Contains(text, "would pass") {
		t.Errorf("no grant reaches the job, and yet: %s", text)
	}
	s.call("^once\n$", "bash", object{"command": "echo once"})
}

func TestAFileToolsHintLiftsAProtectionOutsideTheGrants(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	testenv.Write(t, s.dir, map[string]string{"home/.netrc": "machine"})
	netrc := object{"path": s.dir + "/home/.netrc"}
	s.expect(1, "unprotect", "writlet", "check", "fs.read", `{"path": "../home/.netrc"}`)
	denial, _, _ := strings.Cut(s.call("unprotect", "read_file", netrc), "\n")
	s.allow(denial)
	s.call("machine", "read_file", netrc)
}

func TestServeOutlastsARemovalWhileItsStoreIsDown(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	s.allow("{files: {read: ~/notes}}")
	counters := s.stateDir() + "/store/counters"
	s.expect(0, "", "mv", counters, "../counters")
	s.expect(0, "", "writlet", "policy", "allow", "--remove", "1")
	s.prints("could not be taken up")
	s.expect(0, "", "mv", "../counters", counters)
	s.prints("jobs that had it are stopped")
	s.call("would pass", "read_file", object{"path": s.dir + "/home/notes"})
	s.call("inside", "read_file", object{"path": "readme"})
}

func TestServeDropsARemovedGrantWhileItsStoreIsLocked(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	notes := object{"path": s.dir + "/home/notes"}
	s.allow("{files: {read: ~/notes}}")
	isHeld := func() bool {
		_, status := s.run("flock", "-n", "a", "true")
		return status != 0
	}
	s.job("flock a sleep 600")
	eventually(t, "the job runs", isHeld)
	lock := flock.New(s.stateDir() + "/store/lock")
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = lock.Close() }()
	s.expect(0, "", "writlet", "policy", "allow", "--remove", "1")
	eventually(t, "the job stops", func() bool { return !isHeld() })
	s.call("denied.*removed a saved grant", "read_file", notes)

	// The same grants as before, but the token that had them is stopped.
	s.expect(0, "", "writlet", "policy", "allow", "{files: {read: ~/notes}}")
	_ = lock.Close()
	eventually(t, "the grant holds again", func() bool {
		return strings.Contains(s.call("", "read_file", notes), "outside")
	})
	s.expect(0, "", "writlet", "log", "verify")
}

func TestServeDropsARemovedGrantOnceItsFolderIsMadeAnew(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	s.allow("{files: {read: ~/notes}}")
	s.expect(0, "", "sh", "-c", "cd .. && rm -r work && mkdir work")
	s.expect(0, "", "writlet", "policy", "allow", "--remove", "1")
	eventually(t, "the grant goes", func() bool {
		return strings.Contains(s.call("", "read_file", object{"path": s.dir + "/home/notes"}), "would pass")
	})
}

func TestServeFollowsNoNewSymlinkInAFlag(t *testing.T) {
	for _, flag := range []string{"--read", "--write"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			s := newServed(t, flag, "readme")
			s.call("linked", "bash", object{"command": "ln -sf .env readme && echo linked"})
			s.expect(0, "", "writlet", "policy", "allow", "{files: {read: ~/notes}}")
			s.prints("saved grants")
			s.call("denied", "read_file", object{"path": ".env"})
			s.expect(0, "hides this file", "writlet", "run", flag, "readme", "--", "cat", ".env")
		})
	}
}
