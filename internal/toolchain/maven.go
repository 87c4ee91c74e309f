package toolchain

import (
	"encoding/xml"
	"path/filepath"
	"strings"
)

// mavenSettings is the part of a settings.xml that holds no login.
type mavenSettings struct {
	XMLName         xml.Name      `xml:"settings"`
	LocalRepository string        `xml:"localRepository,omitempty"`
	Offline         bool          `xml:"offline,omitempty"`
	Mirrors         []mavenMirror `xml:"mirrors>mirror"`
	PluginGroups    []string      `xml:"pluginGroups>pluginGroup"`
	Profiles        []struct{}    `xml:"profiles>profile"`
}

type mavenMirror struct {
	ID       string `xml:"id"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  bool   `xml:"blocked,omitempty"`
}

// mavenReads leaves out settings.xml, which may hold passwords.
func (h *Host) mavenReads(home string) []string {
	if !h.exists(filepath.Join(home, "bin", "m2.conf")) {
		return nil
	}
	paths := under(home, "bin", "bin/m2.conf", "boot", "lib", "conf/logging", "conf/toolchains.xml")
	return append(paths, h.mavenRepository())
}

// mavenRepository returns where the user's downloads are.
func (h *Host) mavenRepository() string {
	var user mavenSettings
	_ = xml.Unmarshal([]byte(h.read(filepath.Join(h.home, ".m2", "settings.xml"))), &user) // most have none
	if dir := strings.ReplaceAll(strings.TrimSpace(user.LocalRepository), "${user.home}", h.home); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(h.home, ".m2", "repository")
}

// configureMaven gives commands one file in place of the user's settings and the installation's.
func (b *builder) configureMaven() {
	files := []string{filepath.Join(b.home, ".m2", "settings.xml")}
	for _, command := range b.Program("mvn") {
		global := filepath.Join(prefixOf(command), "conf", "settings.xml")
		files = append(files, global)
		b.out.Replaced[global] = "<settings/>\n" // Maven gives up on a file that is there and denied
	}
	var all mavenSettings
	for _, file := range files {
		b.addMavenSettings(&all, file)
	}
	all.LocalRepository = b.mavenRepository()
	if held := b.visible(all.LocalRepository); !b.canWrite(all.LocalRepository) && (b.online() || !held) {
		if held { // from Maven 3.9, this is looked in before anything is downloaded
			b.env["MAVEN_OPTS"] = strings.TrimSpace(b.env["MAVEN_OPTS"] + " " + mavenTail(all.LocalRepository))
		}
		all.LocalRepository = b.cacheDir("maven")
	}
	text, _ := xml.MarshalIndent(all, "", "  ") // these types always encode
	b.out.Files[".m2/settings.xml"] = string(text) + "\n"
}

// mavenTail returns "" for a path that Maven's script would split.
func mavenTail(repository string) string {
	if strings.ContainsAny(repository, " \t\n,*?[") {
		return ""
	}
	return "-Dmaven.repo.local.tail=" + repository
}

func (b *builder) addMavenSettings(all *mavenSettings, file string) {
	text := b.readSettings("mvn", file)
	var s mavenSettings
	if text != "" && xml.Unmarshal([]byte(text), &s) != nil {
		b.omit("mvn", "all in "+file)
		return
	}
	if len(s.Profiles) > 0 {
		b.omit("mvn", "profiles")
	}
	all.Offline = all.Offline || s.Offline
	all.PluginGroups = append(all.PluginGroups, s.PluginGroups...)
	for _, mirror := range s.Mirrors {
		mirror.URL = withoutCredentials(strings.TrimSpace(mirror.URL))
		if holdsCredential(mirror.URL) {
			b.omit("mvn", "the mirror "+mirror.ID)
			continue
		}
		all.Mirrors = append(all.Mirrors, mirror)
	}
}
