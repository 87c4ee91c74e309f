package exectool

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func filteredEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "UNWANTED=") })
}

func TestFilteredEnvironLeaksNothing(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		f := newFixture(t, nil)
		f.online()
		if tier == "basic" {
			f.basic()
		}
		for name, value := range map[string]string{
			"API_TOKEN": secret, "OTHER": secret, "GRANTED": "yes", "UNWANTED": "1",
		} {
			t.Setenv(name, value)
		}
		ctx := f.Context(withTools(), capability.Env("GRANTED"), capability.Net("api.test"), bound("api.test"))
		standIn := strings.TrimSpace(f.passes(ctx, "echo $API_TOKEN"))
		for _, env := range [][]string{
			filteredEnviron(), {"API_TOKEN=" + secret}, append(os.Environ(), "API_TOKEN="+secret),
		} {
			cmd := f.runner.Command(ctx, "env")
			cmd.Env = append(slices.Clone(env), "HEADER=Bearer "+secret, "ADDED=1")
			out, err := cmd.Output()
			must(t, err)
			got := strings.Split(string(out), "\n")
			for _, want := range []string{"API_TOKEN=" + standIn, "HEADER=Bearer " + standIn, "GRANTED=yes", "ADDED=1"} {
				if !slices.Contains(got, want) {
					t.Errorf("no %s", want)
				}
			}
			if standIn == "" || strings.Contains(string(out), secret) ||
				slices.Contains(got, "HOME="+os.Getenv("HOME")) {
				t.Error("the command has variables of the host")
			}
		}
	})
}

func TestWellKnownVariablesPass(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		testenv.Program(t, "go")
		testenv.Program(t, "cc")
		u := newUser(t, tier, "work", map[string]string{
			".config/go/env": "GOARCH=arm64\nCGO_CFLAGS=-O1\n", ".config/go/telemetry/mode": "off",
		})
		for name, value := range map[string]string{
			"GOOS": "windows", "NODE_ENV": "production", "CI": "true", "CFLAGS": "-O3", "SOURCE_DATE_EPOCH": "1",
			"CI_JOB_TOKEN": secret, "LDFLAGS": "-X main.token=" + secret,
		} {
			t.Setenv(name, value)
		}
		ctx := u.writer("go", "c")
		got := u.agrees(ctx, "go env GOOS GOARCH CGO_CFLAGS && echo $NODE_ENV $CI $CFLAGS $SOURCE_DATE_EPOCH")
		if got != "windows\narm64\n-O1\nproduction true -O3 1\n" || strings.Contains(u.passes(ctx, "env"), secret) {
			t.Errorf("got %q, or a secret", got)
		}
	})
}

func TestToolchainsKeepTheirSettings(t *testing.T) {
	for program, c := range map[string]struct {
		toolchain, script, want string
		files, env              map[string]string
	}{
		"npm": {
			toolchain: "node", script: "npm config get ignore-scripts engine-strict save-prefix omit package-lock",
			want: "ignore-scripts=true\nengine-strict=true\nsave-prefix=~\nomit=dev\npackage-lock=false\n",
			files: map[string]string{".npmrc": "engine-strict\nsave-prefix=~\nomit[]=dev\npackage-lock=false ; a\n" +
				"//a.test/:_authToken=" + secret},
			env: map[string]string{"npm_config_ignore_scripts": "true", "npm_config__auth": secret},
		},
		"python3": {
			toolchain: "python", script: "python3 -m pip install --no-index a 2>&1 | grep -o 'activated virtualenv'",
			want: "activated virtualenv\n",
			files: map[string]string{".config/pip/pip.conf": "[global]\nrequire-virtualenv = true\n" +
				"proxy = http://me:" + secret + "@127.0.0.1"},
		},
		"cargo": {
			toolchain: "rust", script: "cargo quick 2>&1 | grep -o 'cfg.mine' | head -n 1", want: "cfg=mine\n",
			files: map[string]string{
				".cargo/config.toml": "[alias]\nquick = 'check -v --offline'\n" +
					"[build]\nrustflags = [\n  '--cfg=mine',\n]\n" +
					"[registry]\ntoken = '" + secret + "'\n[env]\nA = '" + secret + "'",
				"../work/Cargo.toml": "[package]\nname = 'a'\nversion = '0.1.0'", "../work/src/lib.rs": "",
			},
		},
	} {
		t.Run(program, func(t *testing.T) {
			t.Setenv("PATH", "/usr/bin:/bin") // a version manager would look in the home
			testenv.Program(t, program)
			inBothTiers(t, func(t *testing.T, tier string) {
				u := newUser(t, tier, "../work", c.files)
				for name, value := range c.env {
					t.Setenv(name, value)
				}
				ctx := u.writer(c.toolchain)
				if got := u.agrees(ctx, "rm -rf target; "+c.script); got != c.want {
					t.Errorf("got %q", got)
				}
				if out := u.passes(ctx, "env; grep -r '' ~/; true"); strings.Contains(out, secret) {
					t.Errorf("a credential is in:\n%s", out)
				}
			})
		})
	}
}
