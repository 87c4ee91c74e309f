package policy

import (
	"path"
	"slices"
	"strings"
)

// Whoever reaches one of these can have its server run anything as the user, or as root.
var escapingSockets = []string{
	"docker", "podman", "containerd", "crio", "buildkit", "lxd", "incus", "libvirt", "snapd", "systemd", "dbus", "/bus",
	"tmux", "screen", "nvim", "emacs", "vscode", ".x11-unix", "wayland", "sway", "hypr",
}

func (l *linter) checkSockets() {
	for _, name := range distinct(l.req.Sockets) {
		at := item{"exec.sockets", name}
		socket, _ := l.Socket(name) // it has been resolved once already
		spelt := strings.ToLower(name + "\x00" + path.Join(path.Base(path.Dir(socket)), path.Base(socket)))
		if slices.ContainsFunc(escapingSockets, func(word string) bool { return strings.Contains(spelt, word) }) {
			l.report(at, ruleHostService, SeverityWarning, "leave it out, and do that work outside the agent",
				"%.80q leads out of the sandbox: its server runs what a client asks it to", name)
		}
	}
}
