package toolchain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestOnlyHarmlessJavaOptionsAreCopied(t *testing.T) {
	const harmless = `-Xmx2g -XX:+UseG1GC -XX:MaxRAMPercentage=75.0 -Dfile.encoding=UTF-8 -DskipTests -Da.b=true ` +
		`--add-opens java.base/java.lang=ALL-UNNAMED -Duser.timezone="Etc/UTC" -T 1C -B`
	const others = ` -Ddb.pass=hunter2 -Ddb.pwd=271828 -Dsonar.login='a -ea hunter2' -D key=hunter2 ` +
		`--password hunter2 ` +
		`-javaagent:/usr/bin/env=hunter2 -agentlib:a=hunter2 -XX:OnError=hunter2 -Dhttps.proxyHost=proxy.example.com ` +
		`-Dmaven.repo.local=/absent -Da="hunter2 -ea`
	for _, variable := range javaVariables {
		t.Run(variable, func(t *testing.T) {
			m := newMachine(t, map[string]string{variable: harmless + others}, nil)
			setup := m.setup(func(e *capability.Effects) { e.Toolchains = []string{"java"} })
			if !slices.Contains(setup.Env, variable+"="+harmless) {
				t.Errorf("got %q", setup.Env)
			}
			omitted := fmt.Sprint(setup.Omitted["java"])
			m.expectIn(omitted, "-Ddb.pass in "+variable, "-javaagent in", "-Dmaven.repo.local in")
			if strings.Contains(omitted, "hunter2") {
				t.Errorf("a value is among the names: %s", omitted)
			}
		})
	}
}
