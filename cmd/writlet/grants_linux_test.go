package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func inSupervisedTiers(t *testing.T, test func(*testing.T, account)) {
	for _, m := range supervised {
		t.Run(m.name, func(t *testing.T) {
			a := newAccount(t, nil)
			a.env = strings.Fields(m.env)
			test(t, a)
		})
	}
}

func scratchIn(t *testing.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "s")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

var answering = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })

// serveAt answers HTTP at a Unix socket.
func serveAt(t *testing.T, socket string) {
	l, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: answering}}
	server.Start()
	t.Cleanup(server.Close)
}

func TestAHintThatIsFollowedOnceIsEnough(t *testing.T) {
	testenv.Program(t, "curl")
	server := httptest.NewServer(answering)
	defer server.Close()
	inSupervisedTiers(t, func(t *testing.T, a account) {
		outside := scratchIn(t, "/var/tmp")
		testenv.Write(t, outside, map[string]string{
			"read/file": "text", "list/file": "", "old/file": "text", "new/.keep": "", "deep/.keep": "", "gone/file": "",
			"bin/tool": "#!/bin/sh\n", "gone/other": "", "gone/folder/a": "", "gone/moved": "", "read/.env": "KEY=a",
		})
		testenv.Write(t, a.dir, map[string]string{"home/.netrc": "machine", "home/.bashrc": ""})
		a.expect(0, "", "sh", "-ec", "chmod +x "+outside+"/bin/tool; git init -q; mkdir sub")
		serveAt(t, outside+"/socket")
		a.expect(0, "", "ln", "-s", "read", outside+"/short")
		for _, script := range []string{
			"cat @/short/file", "ls @/short/",
			"cat @/read/file", "ls @/list", "echo x >>@/old/file", "echo x >@/new/file", "mkdir -p @/deep/a/b", "@/bin/tool",
			"grep KEY .env", "echo x >.git/hooks/pre-commit", "mkdir .vscode", "echo x >.envrc",
			"rm @/gone/file", "rm -r @/gone/folder", "mv @/gone/moved .",
			"sed -i s/t/c/ @/old/file", "sed -i s/x/y/ .env",
			"grep machine " + a.dir + "/home/.netrc", "grep KEY @/read/.env", "echo x >>" + a.dir + "/home/.bashrc",
			"curl -fsS " + server.URL, "curl -fsS --unix-socket @/socket http://localhost/",
		} {
			script = strings.ReplaceAll(script, "@", outside)
			out, status := a.run("writlet", "run", "sh", "-c", script)
			hint := regexp.MustCompile(`(?m)from now on: (writlet .*)$`).FindStringSubmatch(out)
			if grant := regexp.MustCompile(`(?m)with the grant (.*unprotect.*)$`).FindStringSubmatch(out); grant != nil && hint == nil {
				hint = []string{"", "writlet policy allow " + shellQuoted(grant[1])}
			}
			if status == 0 || hint == nil || strings.Contains(hint[1], `"/var/"`) || strings.Contains(hint[1], `"/var/tmp/"`) {
				t.Errorf("%s: status %d, and no good hint in:\n%s", script, status, out)
				continue
			}
			a.expect(0, "^allowed in", "sh", "-c", "../bin/"+hint[1])
			a.expect(0, "", "writlet", "run", "sh", "-c", script)
			a.expect(0, "^removed", "writlet", "policy", "allow", "--remove", "1")
		}
		a.expect(0, "^$", "writlet", "policy", "allow", "--list")
		out, status := a.run("writlet", "run", "--write", outside+"/gone/other", "rm", outside+"/gone/other")
		if status != 0 && !strings.Contains(out, `{write: ["`+outside+`/gone/"]}`) {
			t.Errorf("removing what is granted alone: %s", out)
		}
		out, status = a.run("writlet", "run", "rm", "../home/notes")
		if status == 0 || strings.Contains(out, `/home/"`) {
			t.Errorf("the whole home is offered for one file: %s", out)
		}
		a.expect(1, "denied", "writlet", "run", "cat", outside+"/read/file")

		a.expect(0, "", "ln", "-s", "../read", outside+"/list/aside")
		out, status = a.run("writlet", "run", "--read", outside+"/read", "cat", outside+"/list/aside/file")
		if status != 0 && (strings.Contains(out, "would pass") || !strings.Contains(out, `real path, "`+outside+"/read/file")) {
			t.Errorf("through a symlink in another folder: %s", out)
		}

		out, _ = a.run("writlet", "run", "-C", "sub", "git", "status")
		flags := regexp.MustCompile(`give (-C .*)`).FindStringSubmatch(out)
		if flags == nil {
			t.Fatalf("in a subfolder: %s", out)
		}
		a.expect(0, "^sub/\n", "sh", "-c", "../bin/writlet run "+flags[1]+" git rev-parse --show-prefix")

		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {read: ., deny: readme}, exec: {programs: any}}"})
		if out, status := a.run("writlet", "run", "-p", "../p.yaml", "cat", "readme"); status == 0 || strings.Contains(out, "would pass") {
			t.Errorf("no grant lifts a deny, and yet: %s", out)
		}
	})
}

// fakeGo puts a go on the account's PATH, which needs the rest of its toolchain.
func (a *account) fakeGo() {
	testenv.Write(a.t, a.dir+"/go", map[string]string{
		"bin/go": "#!/bin/sh\ncat " + a.dir + "/go/VERSION", "VERSION": "go1", "src/runtime/a": "", "pkg/tool/a": "",
	})
	a.expect(0, "", "chmod", "+x", "../go/bin/go")
	a.env = append(a.env, "PATH="+a.dir+"/go/bin:/usr/bin:/bin")
}

func TestAHintNamesAMissingToolchain(t *testing.T) {
	a := newAccount(t, nil)
	a.fakeGo()
	testenv.Write(t, a.dir, map[string]string{
		"p.yaml":    "exec: {programs: any, toolchains: [git]}",
		"more.yaml": "exec: {programs: any, toolchains: [git, go]}",
	})
	const hint = `with the grant \{exec: \{programs: any, toolchains: \["go"\]\}\}`
	a.expect(126, hint, "writlet", "run", "-p", "../p.yaml", "go")
	a.expect(127, hint, "writlet", "run", "-p", "../p.yaml", "sh", "-c", "go")
	a.expect(0, "^go1$", "writlet", "run", "-p", "../more.yaml", "go")
}

func TestSavedGrants(t *testing.T) {
	a := newAccount(t, nil)
	notes := a.dir + "/home/notes"
	testenv.Write(t, a.dir, map[string]string{"work/sub/a": "", "other/a": "", "p.yaml": "exec: {programs: any}"})
	a.expect(0, "", "writlet", "policy", "allow", "denied: so; it would pass with the grant {files: {read: ../home/notes}}]")
	a.expect(0, "", "writlet", "policy", "allow", "{files: {read: ../home/notes}}")
	a.expect(0, `^1  \{files: \{read: \["/.*notes"\]\}\}  in .*/work\n$`, "writlet", "policy", "allow", "--list", "-C", "sub")
	a.expect(0, "^outside$", "writlet", "run", "-C", "sub", "cat", notes)
	a.expect(0, "", "writlet", "check", "fs.read", `{"path": "`+notes+`"}`)
	a.expect(1, "denied", "writlet", "run", "-C", "../other", "cat", notes)
	a.expect(1, "denied", "writlet", "run", "-p", "../p.yaml", "cat", notes)
	a.expect(0, `^\.env\nreadme\nsub\n$`, "env", "LC_ALL=C", "ls", "-A")
	for grant, complaint := range map[string]string{
		"{files: {deny: a}}": "only what adds", "{limits: {calls: 1}}": "only what adds", "{}": "empty", "{flies: a}": "files",
		"{exec: {publish: 0}}": "not a port", "{exec: {sockets: sub}}": "not a socket",
		"{builtins: {bash: {args: {command: {exact: ls}}}}}": "only what adds",
	} {
		a.expect(2, complaint, "writlet", "policy", "allow", grant)
	}
	a.expect(2, "no grant 2", "writlet", "policy", "allow", "--remove", "2")
	a.expect(0, "leads out of the sandbox", "writlet", "policy", "allow", "{exec: {sockets: "+a.dir+"/docker.sock}}")
}

func TestAnAdditionTakesNothingAway(t *testing.T) {
	testenv.Program(t, "/usr/bin/git")
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{
		"p.yaml": "{files: {write: ., unprotect: .env}, exec: {programs: any}}",
	})
	a.fakeGo()
	for _, grant := range []string{
		"{exec: {toolchains: [java]}}", "{exec: {toolchains: []}}", "{exec: {programs: [git]}}",
		"{files: {read: readme, unprotect: readme}}",
	} {
		a.expect(0, "", "writlet", "policy", "allow", grant)
		a.expect(0, "^go1$", "writlet", "run", "sh", "-ec", "go; echo x >>readme")
	}
	a.expect(0, "", "writlet", "run", "-p", "../p.yaml", "--read", ".env", "sh", "-c", "echo x >>.env")
}

func TestFlagsAddToThePolicy(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"p.yaml": "exec: {programs: any}", "out/.env": "", "work/sub/a": ""})
	a.expect(0, "^outsidehost-only\n$", "writlet", "run", "-p", "../p.yaml", "--read", "../home/notes", "--write", "../out",
		"--env", "PRIVATE", "sh", "-ec", "cat ../home/notes; touch ../out/made; printenv PRIVATE")
	a.expect(2, "denied", "writlet", "run", "--write", "../out", "sh", "-c", "echo x >../out/.env")
	a.expect(2, "KEY=hidden", "writlet", "run", "--read", ".env", "sh", "-c", "cat .env; echo x >.env")
	a.expect(0, "/work/sub\n", "writlet", "run", "--dir", "sub", "pwd")
	a.expect(125, "each name apart", "writlet", "run", "--env", "A,B", "true")
	testenv.Write(t, a.dir, map[string]string{
		"deny.yaml": "{files: {read: ., deny: " + a.dir + "/out}, exec: {programs: any}}",
	})
	a.expect(125, "falls under files.deny", "writlet", "run", "-p", "../deny.yaml", "--socket", "../out/socket", "true")
	a.expect(0, "", "writlet", "run", "-p", "../deny.yaml", "--socket", "../socket", "true")
	a.expect(125, "cannot be added to", "writlet", "run", "--token", "t", "--key", "k", "--net", "example.com", "true")
}

func TestAGrantOfWhatIsAbsent(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"out/old": ""})
	for _, script := range []string{"echo n >$0", "echo n >>$0; echo m >>$0", "touch $0", "chmod +x $0; echo n >$0"} {
		a.expect(0, "", "writlet", "run", "--write", "../out/new", "sh", "-c", script, "../out/new")
		a.expect(0, "^new\nold\n$", "ls", "../out")
		a.expect(0, "", "writlet", "undo")
		a.expect(0, "^old\n$", "ls", "../out")
	}
	// The user's own empty file of 1970 is kept.
	a.expect(0, "", "touch", "-d", "@0", "../out/old")
	a.expect(0, "", "writlet", "run", "--write", "../out/old", "sh", "-c", "echo n >../out/old")
	a.expect(0, "", "writlet", "undo")
	a.expect(0, "^$", "cat", "../out/old")

	a.expect(1, `end its path with "/"`, "writlet", "run", "--write", "../out/new", "mkdir", "../out/new")
	a.expect(0, "", "writlet", "run", "--write", "../out/new/", "touch", "../out/new/a")
}

func TestAGrantOpensNoMoreThanItNames(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{
		"work/[id]/.env": "A=named\n", "work/i/.env": "A=other\n", "work/sub/.env": "A=named\n",
		"work/sub/sub/.env": "A=other\n", "home/.ssh/id": "named", "out/a": "",
	})
	const onlyNamed = "^A=named\n#"
	a.expect(0, onlyNamed, "writlet", "run", "--read", "[id]/.env", "cat", "[id]/.env", "i/.env")
	a.expect(0, "", "writlet", "run", "--read", "readme", "sh", "-c", "echo x >>readme")
	a.expect(0, "^named$", "writlet", "run", "--read", "~/.ssh", "cat", a.dir+"/home/.ssh/id")

	a.expect(0, "", "writlet", "policy", "allow", "{files: {read: sub/.env, unprotect: sub/.env}}")
	a.expect(0, onlyNamed, "writlet", "run", "-C", "sub", "cat", ".env", "sub/.env")
	a.expect(2, "denied", "writlet", "run", "sh", "-c", "echo x >>sub/.env")
	a.expect(0, "", "writlet", "run", "--write", "sub/.env", "sh", "-c", "echo x >>sub/.env")

	// A command cannot choose where a later grant leads.
	a.expect(0, "", "writlet", "policy", "allow", "{files: {read: data/}}")
	a.expect(0, "", "writlet", "run", "--write", "../out", "sh", "-ec", "ln -s $0 data; ln -s $0 ../out/in", a.dir+"/home")
	a.expect(125, "through the symlink", "writlet", "run", "-C", "sub", "cat", a.dir+"/home/notes")
	a.expect(0, "", "writlet", "policy", "allow", "--remove", "2")
	a.expect(125, "through the link", "writlet", "run", "--write", "../out", "--read", "../out/in", "true")
}

func TestAnAgentsHome(t *testing.T) {
	inSupervisedTiers(t, func(t *testing.T, a account) {
		const settings = ".claude/settings.json"
		testenv.Write(t, a.dir+"/home", map[string]string{
			"dotfiles/notes.md": "linked", settings: `{"env": {"A": "private"}, "model": "mine"}`,
		})
		a.expect(0, "", "ln", "-s", "../dotfiles/notes.md", a.dir+"/home/.claude/CLAUDE.md")
		run := func(want, script string, flags ...string) {
			t.Helper()
			a.expect(0, want, "writlet", slices.Concat([]string{"run", "--agent", "claude"}, flags, []string{"sh", "-c", script})...)
		}
		run("^linked$", "cat ~/.claude/CLAUDE.md")
		run(`"A": "private"`, "cat ~/"+settings, "--read", "~/"+settings)
		for _, folder := range []string{"~", "~/.claude"} {
			run(`"A": ""}, "model": "mine"`, "cat ~/"+settings, "--read", folder)
		}
	})
	a := newAccount(t, nil)
	testenv.Write(t, a.dir+"/home", map[string]string{".claude/CLAUDE.md": ""})
	a.expect(0, "", "writlet", "run", "--agent", "claude", "--staged", "mkdir", ".claude/worktrees/a")
	a.expect(0, "", "writlet", "staged", "apply")
}

func TestOneSocketIsGrantedAndItsNeighbourRefused(t *testing.T) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if programs == nil {
		testenv.Unavailable(t, "PostgreSQL is not installed")
	}
	accounts(t, func(t *testing.T, a account) {
		if a.user == nil && os.Getuid() == 0 {
			t.Skip("PostgreSQL does not run as root")
		}
		bin, dir := programs[0], scratchIn(t, "/var/tmp")
		if err := os.Chmod(dir, 0o777); err != nil {
			t.Fatal(err)
		}
		a.expect(0, "", "sh", "-ec", `mkdir $1/a $1/b; $0/initdb -N -U me -D $1/data
			$0/pg_ctl -w -D $1/data -l $1/log -o "-F -c listen_addresses= -k $1/a,$1/b" start`, bin, dir)
		defer a.expect(0, "", bin+"/pg_ctl", "-D", dir+"/data", "-m", "immediate", "stop")
		psql := func(sub string) string {
			return bin + "/psql -h " + dir + "/" + sub + " -U me postgres -Atc 'select 6*7'"
		}
		a.expect(0, "^42\n$", "sh", "-c", psql("b"))
		for _, m := range supervised {
			grant := "--socket " + dir + "/a/.s.PGSQL.5432"
			a.expect(0, "^42\n$", "sh", "-c", m.prefix(grant)+psql("a"))
			a.expect(2, `denied: socket ".*/b/`, "sh", "-c", m.prefix(grant)+psql("b"))
			a.expect(2, `denied: socket ".*/b/`, "sh", "-c", m.prefix(grant, "--write", dir+"/b")+psql("b"))
		}
		a.expect(0, `"name":"socket","target":"`+dir+`/a/`, "writlet", "log", "show", "--json")
		a.expect(0, "", "writlet", "log", "verify")
	})
}

func TestAGrantedAgentSocketSigns(t *testing.T) {
	testenv.Program(t, "ssh-agent")
	inSupervisedTiers(t, func(t *testing.T, a account) {
		// The agent ends with the command that it starts.
		a.expect(0, "^gpgsig ", "ssh-agent", "-a", scratchIn(t, "/var/tmp")+"/agent", "sh", "-ec", `
			ssh-keygen -q -t ed25519 -N '' -f ../key; ssh-add -q ../key; git init -q
			git config --global user.signingkey "key::$(cat ../key.pub)"; git config --global gpg.format ssh
			commit='git -c user.name=T -c user.email=t@example.com commit -q -S --allow-empty -m signed'
			if ../bin/writlet run --env SSH_AUTH_SOCK $commit 2>/dev/null; then exit 1; fi
			../bin/writlet run --env SSH_AUTH_SOCK --socket "$SSH_AUTH_SOCK" $commit 2>/dev/null
			git cat-file commit HEAD | grep gpgsig`)
	})
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return port
}

func fetch(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestOnlyAPublishedPortIsReached(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3")
	a, granted, other := newAccount(t, nil), freePort(t), freePort(t)
	const script = `for port in %s %s; do python3 -m http.server -b 127.0.0.1 $port >/dev/null 2>&1 &
		until curl -fs 127.0.0.1:$port/readme >/dev/null; do sleep 0.05; done; done; echo ready; read _`
	cmd, stdin, _ := a.start(fmt.Sprintf(script, granted, other), "--publish", granted)
	if got, err := fetch("http://127.0.0.1:" + granted + "/readme"); got != "inside" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := fetch("http://127.0.0.1:" + other + "/readme"); err == nil {
		t.Errorf("the other port gave %q", got)
	}
	a.expect(125, "cannot be published", "writlet", "run", "--publish", granted, "true")
	_, _ = stdin.Close(), cmd.Wait()
	a.expect(0, "", "writlet", "run", "--publish", granted, "true")
	a.expect(0, `"name":"publish","target":"`+granted, "writlet", "log", "show", "--json")
}

func TestABrowserSeesAChangeOnAConfinedViteServer(t *testing.T) {
	browser, vite := testenv.Program(t, "chromium"), installed(t, "vite")
	inSupervisedTiers(t, func(t *testing.T, a account) {
		a.env = append(a.env, a.toolchains()...)
		testenv.Write(t, a.dir+"/work", map[string]string{"index.html": `<script type="module" src="/main.js"></script>`})
		show := func(text string) {
			testenv.Write(t, a.dir+"/work", map[string]string{"main.js": "document.title = '" + text + "'"})
		}
		show("first")
		port := freePort(t)
		cmd := a.command("writlet", "run", "--publish", port, "--read", packages(), "--", vite, "--port", port)
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		for lines := bufio.NewScanner(out); lines.Scan() && !strings.Contains(lines.Text(), "Local"); {
			continue
		}
		go func() { _, _ = io.Copy(io.Discard, out) }()
		for _, text := range []string{"first", "second"} {
			show(text)
			eventually(t, "the page shows "+text, func() bool {
				page, _ := a.run(browser, "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
					"--dump-dom", "http://localhost:"+port)
				return strings.Contains(page, "<title>"+text)
			})
		}
	})
}
