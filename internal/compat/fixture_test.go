package compat

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

// Where the fixtures were made, and so what their tokens and logs speak of.
const (
	userHome = "/home/user"
	project  = userHome + "/project"
	audience = "https://tools.example.com"
)

// manifest lists a fixture's files and folders as "MODE DIGEST PATH", since git
// keeps neither modes nor empty folders. A file named PATH.gz is stored compressed.
const manifest = "MANIFEST"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is the path of a copy of one.
type fixture string

func (f fixture) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }
func (f fixture) read(name string) []byte { return must(os.ReadFile(f.path(name))) }

func (f fixture) chain(name string) delegation.Chain {
	return must(delegation.ParseChain(f.read(name + ".token")))
}

func (f fixture) key(name string) *delegation.Key {
	return must(delegation.ParseKey(f.read(name + ".jwk")))
}

// made is just after the last thing in the fixture was signed.
func (f fixture) made() time.Time {
	return must(time.Parse(time.RFC3339, strings.TrimSpace(string(f.read("made")))))
}

func (f fixture) config(token string) writlet.Config {
	return writlet.Config{
		Home: f.path("state"), Workspace: f.path("project"), Trust: f.path("trust.json"), Audience: audience,
		Token: f.path(token + ".token"), Key: f.path(token + ".jwk"),
	}
}

func open(t *testing.T, c writlet.Config) *writlet.Host {
	t.Helper()
	host, err := c.Open()
	check(t, err)
	t.Cleanup(func() { check(t, host.Close()) })
	return host
}

// restore copies to dir the files of a version whose paths begin with prefix, but
// leaves out the long log unless it is asked for.
func restore(t *testing.T, version, prefix, dir string) fixture {
	t.Helper()
	stored, f := fixture(filepath.Join("testdata", version)), fixture(dir)
	for line := range strings.Lines(string(stored.read(manifest))) {
		fields := strings.Fields(line)
		mode, digest, name := fs.FileMode(must(strconv.ParseUint(fields[0], 8, 32))), fields[1], fields[2]
		if !strings.HasPrefix(name, prefix) || prefix == "" && strings.HasPrefix(name, longLog) {
			continue
		}
		if digest == "folder" {
			check(t, os.MkdirAll(f.path(name), mode))
		} else {
			data := stored.read(name)
			if provenance.Digest(data) != digest {
				t.Fatalf("%s has been changed; a fixture must stay as it was made", stored.path(name))
			}
			if plain, ok := strings.CutSuffix(name, ".gz"); ok {
				name, data = plain, must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
			}
			check(t, os.WriteFile(f.path(name), data, mode))
		}
		check(t, os.Chmod(f.path(name), mode))
	}
	return f
}

// keep is the reverse of restore.
func keep(t *testing.T, f fixture, version string) {
	var list bytes.Buffer
	stored := fixture(filepath.Join("testdata", version))
	check(t, fs.WalkDir(os.DirFS(string(f)), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		mode, digest := must(d.Info()).Mode().Perm(), "folder"
		if !d.IsDir() {
			data := f.read(name)
			if len(data) > 1<<20 {
				name, data = name+".gz", compressed(data)
			}
			digest = provenance.Digest(data)
			testenv.Write(t, string(stored), map[string]string{name: string(data)})
		}
		fmt.Fprintf(&list, "%o %s %s\n", mode, digest, name)
		return nil
	}))
	check(t, os.WriteFile(stored.path(manifest), list.Bytes(), 0o644))
}

func compressed(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestCompression))
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

// eachVersion runs test as a subtest for each stored version.
func eachVersion(t *testing.T, test func(t *testing.T, version string)) {
	manifests := must(filepath.Glob(filepath.Join("testdata", "*", manifest)))
	if len(manifests) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, file := range manifests {
		version := filepath.Base(filepath.Dir(file))
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

// after runs test on a copy of each version, under a simulated clock that is so
// long after the fixture was made.
func after(t *testing.T, age time.Duration, test func(*testing.T, fixture)) {
	eachVersion(t, func(t *testing.T, version string) {
		restore(t, version, "", testenv.Dir(t)).after(t, age, test)
	})
}

func (f fixture) after(t *testing.T, age time.Duration, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(f.made().Add(age)))
		test(t, f)
	})
}
