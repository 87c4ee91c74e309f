package toolchain

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // it is what OpenSSH hashes names with
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/urlrule"
)

// sshTunnel is a ProxyCommand, since ssh reads no variable for a proxy and few machines have nc.
const sshTunnel = `proxy=${ALL_PROXY#http://}
exec 3<>"/dev/tcp/${proxy%:*}/${proxy##*:}" || exit
case $1 in *:*) to="[$1]:$2" ;; *) to="$1:$2" ;; esac
printf 'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' "$to" "$to" >&3
read -r _ status reason <&3
if [ "$status" != 200 ]; then
	echo "$reason" >&2
	exit 1
fi
read -r _ <&3
cat <&0 >&3 2>/dev/null &
exec cat <&3
`

// configureSSH replaces the system's settings, so that the user's and a command's own still come first.
func (b *builder) configureSSH() {
	const tunnel, knownHosts = ownFolder + "/ssh/tunnel", ownFolder + "/ssh/known_hosts"
	inHome := func(name string) string { return strings.ReplaceAll(filepath.Join(b.privateHome, name), "%", "%%") }
	b.out.Files[tunnel] = sshTunnel
	b.out.Files[knownHosts] = b.knownHosts()
	b.out.Replaced["/etc/ssh/ssh_config"] = fmt.Sprintf(
		"UserKnownHostsFile %q ~/.ssh/known_hosts\n"+
			"Host * !localhost !127.* !::1 !0.0.0.0\n"+
			"ProxyCommand bash %s '%%h' %%p\n", inHome(knownHosts), shellQuote(inHome(tunnel)))
}

// knownHosts returns the public keys that the user knows for the hosts and ports that are granted by name.
func (b *builder) knownHosts() string {
	var names []string
	for _, text := range b.effects.Net {
		switch rule, err := urlrule.Parse(text); {
		case err != nil || rule.Port == 0 || strings.HasPrefix(rule.Host, "*"):
		case rule.Port == 22:
			names = append(names, rule.Host)
		default:
			names = append(names, "["+rule.Host+"]:"+strconv.Itoa(int(rule.Port)))
		}
	}
	if names == nil {
		return ""
	}
	var known strings.Builder
	all := b.read("/etc/ssh/ssh_known_hosts") + "\n" + b.read(filepath.Join(b.home, ".ssh", "known_hosts"))
	for line := range strings.Lines(all) {
		fields, marker := strings.Fields(line), ""
		if len(fields) > 0 && fields[0][0] == '@' {
			marker, fields = fields[0]+" ", fields[1:]
		}
		for _, name := range names {
			if len(fields) >= 3 && fields[0][0] != '#' && namesHost(fields[0], name) {
				fmt.Fprintln(&known, marker+name, fields[1], fields[2])
			}
		}
	}
	return known.String()
}

// namesHost reports whether the first field of a line of known_hosts holds for a name.
func namesHost(field, name string) bool {
	if hashed, ok := strings.CutPrefix(field, "|1|"); ok {
		salt, sum, _ := strings.Cut(hashed, "|")
		key, err := base64.StdEncoding.DecodeString(salt)
		mac := hmac.New(sha1.New, key)
		mac.Write([]byte(name))
		return err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
	}
	patterns := strings.Split(strings.ReplaceAll(strings.ToLower(field), "[", `\[`), ",")
	excludes := func(pattern string) bool {
		pattern, ok := strings.CutPrefix(pattern, "!")
		return ok && matchesAny([]string{pattern}, name)
	}
	return matchesAny(patterns, name) && !slices.ContainsFunc(patterns, excludes)
}
