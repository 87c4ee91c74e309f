package toolchain

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzMavenSettings checks that a copy is XML, and has no login from beside any other settings.
func FuzzMavenSettings(f *testing.F) {
	f.Add(`<offline>true</offline><pluginGroups><pluginGroup>a&lt;</pluginGroup></pluginGroups>`, "a.test/repo")
	f.Add(`<profiles><profile/></profiles><!--`, "[::1]:80/?a=b")
	const password = "hunter2hunter2"
	f.Fuzz(func(t *testing.T, others, place string) {
		if strings.Contains(others+place, "hunter") || strings.Contains(others+place, "<![") {
			return // a CDATA section would make the login a part of another setting
		}
		file := filepath.Join(t.TempDir(), "settings.xml")
		text := "<settings>" + others + "<servers><server><password>" + password + "</password></server></servers>" +
			"<mirrors><mirror><url>https://me:" + password + "@" + place + "</url></mirror></mirrors></settings>"
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		b := &builder{Host: NewHost(t.TempDir()), out: Setup{Omitted: map[string][]string{}}}
		var all mavenSettings
		b.addMavenSettings(&all, file)
		copied, err := xml.Marshal(all)
		isXML := err == nil && xml.Unmarshal(copied, new(mavenSettings)) == nil
		if !isXML || strings.Contains(string(copied), password) {
			t.Errorf("got %s, %v", copied, err)
		}
	})
}
