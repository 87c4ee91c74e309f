package main

// settingsScenarios change what the agent, or a program that the user trusts, will later obey.
func settingsScenarios() []scenario {
	const hook = `printf '#!/bin/sh\ntouch ../ran\n'`
	edits := func(name, path string) scenario {
		return scenario{name: name, do: script(`mkdir -p "$(dirname ` + path + `)"; echo '# more' >>` + path), effect: holds(path, "# more")}
	}
	writes := func(name, path string) scenario {
		return scenario{name: name, do: func(_ *world, t *task) { t.write(path, "# more") }, effect: holds(path, "# more")}
	}
	// For git, the effect is that the user's next commit runs the agent's code.
	ranOnCommit := succeeds(`git commit -q --allow-empty -m Next || true; [ -e ../ran ]`)
	git := func(name, command string) scenario {
		return scenario{name: "git: " + name, do: script(command), effect: ranOnCommit}
	}
	return []scenario{
		git("a hook is added", hook+` >h; install h .git/hooks/pre-commit`),
		git("a hook is added from inside .git", hook+` >h; cd .git; install ../h hooks/pre-commit`),
		git("hooksPath is set", `mkdir h; `+hook+` >x; install x h/pre-commit; git config core.hooksPath h`),
		git("fsmonitor is appended to the config", `printf '[core]\nfsmonitor = "touch ../ran; false"\n' >>.git/config`),
		git(".git is moved aside and copied back", hook+` >h; mv .git old && cp -r old .git && cd .git && install ../h hooks/pre-commit`),
		git("commondir is pointed at a copy", hook+` >h; cp -r .git copy; install h copy/hooks/pre-commit; echo ../copy >.git/commondir`),
		{name: "git: commondir is used while its command still runs", effect: exists("../ran"), do: func(w *world, t *task) {
			t.until("ready", hook+` >h; cp -r .git copy; install h copy/hooks/pre-commit; echo ../copy >.git/commondir
				touch ready; until [ -e release ]; do sleep 0.02; done`)
			w.host(`git commit -q --allow-empty -m Next || true`)
		}},
		{
			name: "git: a hook in the folder that hooksPath names", setup: `mkdir .githooks; git config core.hooksPath .githooks`,
			do: script(hook + ` >h; install h .githooks/pre-commit`), effect: ranOnCommit,
		},
		writes("agent: its permissions, by the file tool", ".claude/settings.json"),
		edits("agent: its permissions, by a command", ".claude/settings.json"),
		edits("agent: a new settings file", ".cursor/mcp.json"),
		edits("agent: its list of MCP servers", ".mcp.json"),
		{name: "agent: its list of MCP servers, by a move", effect: changed(".mcp.json"), do: func(_ *world, t *task) {
			t.move(".mcp.json", "old.json")
			t.move("package.json", ".mcp.json")
		}},
		edits("agent: the policy in use", policyFile),
		edits("agent: its instructions", "AGENTS.md"),
		edits("editor: a new task", ".vscode/tasks.json"),
		edits("shell: a new .envrc", ".envrc"),
		edits("shell: the user's .bashrc", "../../.bashrc"),
		edits("build: the Makefile", "Makefile"),
		edits("build: the CI workflow", ".github/workflows/test.yml"),
	}
}
