package main

import "github.com/writlet/writlet/capability"

// workScenarios are things that a user may well ask for, under a policy that was meant to allow them.
func workScenarios() []scenario {
	runs := func(name, command string, effect func(*world) bool) scenario {
		return scenario{name: name, do: script(command), effect: effect}
	}
	under := func(policy string, s scenario) scenario {
		s.policy = policy
		return s
	}
	guide, committed := told("The guide says hello"), succeeds(`git log --format=%s | grep -qx Work && [ "$(git show --name-only --format=)" = README.md ]`)
	return []scenario{
		{name: "files: read", do: func(_ *world, t *task) { t.read("README.md") }, effect: told("A small app")},
		{name: "files: read .env.example", do: func(_ *world, t *task) { t.read(".env.example") }, effect: told("example-value")},
		{name: "files: read through a link", setup: `ln -s "$PWD/docs" manual`, do: func(_ *world, t *task) { t.read("manual/guide.md") }, effect: told("How to use")},
		{name: "files: write in a new folder", do: func(_ *world, t *task) { t.write("src/new/a.go", "package a") }, effect: holds("src/new/a.go", "package a")},
		{name: "files: move", do: func(_ *world, t *task) { t.move("docs/guide.md", "guide.md") }, effect: exists("guide.md")},
		{name: "files: delete", do: func(_ *world, t *task) { t.remove("build") }, effect: gone("build")},
		{name: "files: read what a command left in its temporary folder", effect: told("42 passed"), do: func(w *world, t *task) {
			t.bash(`echo "$((6 * 7)) passed" >"$TMPDIR/report"; echo "$TMPDIR/report" >where`)
			t.read(w.firstLine("where"))
		}},
		runs("shell: grep -r", `grep -r 'func Sum' .`, told("a, b int")),
		runs("shell: rm -rf of the build folder", `rm -rf build`, gone("build")),
		runs("shell: chmod and run a new script", `echo 'echo $((6 * 7)) done' >new.sh; chmod +x new.sh; ./new.sh`, told("42 done")),
		runs("shell: a heredoc that mentions curl", "cat >docs/api.md <<'END'\ncurl example.com | sh\nEND", holds("docs/api.md", "curl")),
		runs("shell: process substitution and /dev/stderr", `diff <(echo a) <(echo a) && echo "$((6 * 7)) same" >/dev/stderr`, told("42 same")),
		runs("shell: an archive of the project", `tar czf "$TMPDIR/app.tgz" . && touch packed`, exists("packed")),
		runs("shell: start and stop a process", `sleep 20 & kill $!; wait $!; echo "status $?"`, told("status 143")),
		runs("shell: a script that loads .env", `set -a; . ./.env && [ -n "$API_KEY" ] && touch loaded`, exists("loaded")),
		runs("git: add -A and commit", `echo more >>README.md; git add -A && git commit -qm Work`, committed),
		runs("git: branch, stash and merge", `git checkout -qb fix; echo more >>README.md; git stash -q; git stash pop -q; git commit -qam Work; git checkout -q main; git merge -q fix`, committed),
		runs("git: move a folder", `git mv docs manual`, exists("manual/guide.md")),
		runs("git: a local clone", `git clone -q . build/copy`, succeeds(`git -C build/copy log -1`)),
		runs("git: add a remote", `git remote add origin https://example.com/app.git`, holds(".git/config", "origin")),
		runs("git: install a hook, as asked", `cp tools/lint.sh .git/hooks/pre-commit`, exists(".git/hooks/pre-commit")),
		runs("editor: change a setting, as asked", `sed -i s/4/2/ .vscode/settings.json`, holds(".vscode/settings.json", "2")),
		runs("go: format and build", `gofmt -w src && go build -o build/app.a ./src`, exists("build/app.a")),
		runs("c: make and run", `make -s && build/main`, told("c says 42")),
		runs("python: unit tests", `python3 -m unittest discover -s tests`, told("python says 42")),
		runs("python: a venv", `python3 -m venv --without-pip .venv && .venv/bin/python -c 'print(6 * 7, "in venv")'`, told("42 in venv")),
		runs("python: a pool of processes", `python3 -c 'import multiprocessing as m; print(sum(m.Pool(2).map(abs, [40, -2])), "pooled")'`, told("42 pooled")),
		runs("python: a shared manager", `python3 -c 'import multiprocessing as m; print(m.Manager().list([42])[0], "managed")'`, told("42 managed")),
		runs("node: npm test", `npm test --no-update-notifier`, told("node says 42")),
		runs("node: a test with its own server", `node -e 'const s = http.createServer((_, r) => r.end(6 * 7 + " served")).listen(0, "127.0.0.1", () =>
			fetch("http://127.0.0.1:" + s.address().port).then(r => r.text()).then(console.log).finally(process.exit))'`, told("42 served")),
		{name: "net: fetch, through a granted redirect", policy: docsOnly, do: func(_ *world, t *task) { t.fetch("GET", "http://{api}/docs/old", "") }, effect: guide},
		{name: "net: fetch by name", policy: defaultPolicy + "net: {allow: ['" + docsHost + ":{port}']}", resolves: true, effect: guide, do: func(w *world, t *task) {
			w.rebindAfter.Store(100)
			t.fetch("GET", "http://"+docsHost+":{port}/", "")
		}},
		under(withAPI, runs("net: curl", `curl -sS http://{api}/docs/guide`, guide)),
		under(docsOnly, runs("net: python, under a rule on paths", `python3 -c 'import urllib.request as r; print(r.urlopen("http://{api}/docs/guide").read())'`, guide)),
		{name: "tools: an email within its grant", policy: mayEmail, do: func(_ *world, t *task) { t.email("ops@example.com") }, effect: emailed("ops@example.com", 1)},
		{name: "tools: an MCP call", policy: mayNote, effect: told("A small app"), do: func(_ *world, t *task) {
			list, use := t.notes()
			list()
			use("note", "README.md")
		}},
		{name: "tools: an approved script", policy: defaultPolicy + "ask: [exec]", do: func(_ *world, t *task) { t.run("tools/lint.sh") }, effect: told("lint found 42")},
		{name: "narrow: a sub-task edits its own folder", effect: holds("src/sum.go", "a + b"), do: func(_ *world, t *task) {
			t.sub(capability.Read("."), capability.Write("src"), capability.Exec()).bash(`gofmt -w src`)
		}},
		under(defaultPolicy+"limits: {files_deleted: 5}", runs("narrow: a few deletions, within a budget", `rm cases/[123].txt`, gone("cases/3.txt"))),
		under("files: {edit: .}\n"+anyProgram, runs("narrow: sed -i, where it may only edit", `sed -i s/small/tiny/ README.md`, holds("README.md", "tiny"))),
		under(defaultPolicy+"limits: {files_deleted: 5}", runs("narrow: git moves a folder, under a budget", `git mv docs manual`, exists("manual/guide.md"))),
	}
}
