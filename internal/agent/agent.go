// Package agent works out what a whole terminal agent needs in order to run confined.
//
//   - Its instructions are read where they are, and its history is written where it is.
//   - It gets copies of its settings, without credentials. They name hooks and servers that run
//     unconfined next time, so no change to them may reach the host.
//   - Its key is a secret, bound to the endpoint that the user's own variables or settings name.
//     Nothing in the workspace has a say in that.
//
// Its installation is the program, or the node_modules that it is in. In the copies, a value is
// emptied if its name or flag suggests a credential. So is each variable and header, unless it is a
// number, a switch, a path, a plain URL, a model's name or a reference such as ${TOKEN}.
package agent

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/spelling"
)

//go:embed presets.yaml
var presetsText []byte

type preset struct {
	// Read is granted where it exists, History always, and Runs is the part of that which holds programs.
	Read, History, Runs []string
	Settings            []string
	// Projects names the table that has an entry for each workspace.
	Projects struct{ File, Setting string }
	// Scratch are folders of the workspace that it fills, beneath its protected settings.
	Scratch  []string
	Models   []model
	Approves approval
	// Env names the user's variables that pass, and Set gives others. Args go before the user's.
	Env, Set, Args []string
	// Vendor lists the domains that it tries and does without.
	Vendor []string
}

// An Agent is a preset, applied to this user and workspace.
type Agent struct {
	Request capability.Request
	// Program is the real path of the agent, or "" if it is not on PATH.
	Program string
	// Files and Links are for the private home, and Env and Args for the command.
	Files     map[string][]byte
	Links     map[string]string
	Env, Args []string
	// Scratch are the absolute folders that must exist, since it may not make their parents.
	Scratch []string

	vendor []string
}

// Load applies the preset of that name in a real folder. program is the name or path of its executable.
func Load(name, program, workspace string) (*Agent, error) {
	var presets map[string]preset
	if err := yaml.Unmarshal(presetsText, &presets); err != nil {
		return nil, err
	}
	if err := spelling.Check("agent", name, slices.Sorted(maps.Keys(presets))); err != nil {
		return nil, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	p := presets[name]
	a := &Agent{Files: map[string][]byte{}, Links: map[string]string{}, Env: p.Set, Args: p.Args, vendor: p.Vendor}
	a.Request = capability.Request{Env: p.Env, Secrets: map[string][]string{}}
	a.addInstallation(program, workspace)
	a.addFolders(p, home, workspace)
	redact.RememberEnvironment() // so that a copy holds no key, under whatever name
	settings := tree{}
	for _, file := range slices.Backward(p.Settings) { // the first has the last word
		text, err := disk.ReadFile(filepath.Join(home, file))
		if disk.IsAbsent(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		parsed, err := parseSettings(file, text)
		if err != nil {
			return nil, fmt.Errorf("reading ~/%s: %w", file, err)
		}
		maps.Copy(settings, parsed)
		a.Files[file] = []byte(withoutCredentials(text))
	}
	if err := a.addModels(p.Models, settings); err != nil {
		return nil, err
	}
	if err := a.dropOtherProjects(p.Projects.File, p.Projects.Setting, workspace); err != nil {
		return nil, err
	}
	return a, a.approve(p.Approves)
}

func (a *Agent) dropOtherProjects(file, setting, workspace string) error {
	settings, err := parseSettings(file, string(a.Files[file]))
	if projects := asTree(settings[setting]); projects != nil {
		maps.DeleteFunc(projects, func(dir string, _ any) bool { return !disk.Within(dir, workspace) })
		a.Files[file], err = json.Marshal(settings)
	}
	return err
}

// addInstallation grants the packages that a program was installed among, or else the program alone.
func (a *Agent) addInstallation(program, workspace string) {
	found, err := exec.LookPath(program)
	if err != nil {
		return
	}
	at, err := disk.Resolve(found)
	if err != nil || !at.Avoids(workspace) { // the workspace adds no grant, and needs none
		return
	}
	a.Program = at.Path
	if above, _, isPackage := strings.Cut(at.Path, "/node_modules/"); isPackage {
		at.Path = above + "/node_modules/"
	}
	a.Request.Read = append(a.Request.Read, at.Path)
}

var notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)

func (a *Agent) addFolders(p preset, home, workspace string) {
	r := &a.Request
	for _, name := range p.Read {
		if _, err := os.Stat(filepath.Join(home, name)); err == nil {
			r.Read = append(r.Read, "~/"+name)
			a.addLink(home, name)
		}
	}
	for _, name := range p.History {
		name = strings.ReplaceAll(name, "{workspace}", notAlphanumeric.ReplaceAllString(workspace, "-"))
		r.Write, r.Unprotect = append(r.Write, "~/"+name), append(r.Unprotect, "~/"+name)
		a.addLink(home, name)
	}
	for _, name := range p.Runs {
		r.ReadOnly = append(r.ReadOnly, "~/"+name)
	}
	for _, name := range p.Scratch {
		r.Unprotect = append(r.Unprotect, name)
		a.Scratch = append(a.Scratch, filepath.Join(workspace, name))
	}
}

// addLink keeps the name of what the user has linked into a folder of dotfiles.
func (a *Agent) addLink(home, name string) {
	if at, err := disk.Resolve(filepath.Join(home, name)); err == nil && at.Path != filepath.Join(home, name) {
		a.Links[strings.TrimSuffix(name, "/")] = at.Path
	}
}

// IsRoutine reports whether a denial is of one of the vendor's other hosts.
func (a *Agent) IsRoutine(d *capability.Denial) bool {
	return d.Name == capability.EffectNet.String() && slices.ContainsFunc(a.vendor, func(domain string) bool {
		return regexp.MustCompile(`^([A-Z]+ )?([a-z]+://)?([\w-]+\.)*` + regexp.QuoteMeta(domain) + `($|[:/])`).
			MatchString(d.Target)
	})
}
