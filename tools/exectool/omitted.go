package exectool

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/writlet/writlet/internal/toolchain"
)

// maxOmitted bounds the names in one note.
const maxOmitted = 12

// omissions returns notes on what of the user's the command had to do without, where
// that may have changed what it did.
func (r *run) omissions(result *Result) []string {
	notes := append(r.sandbox.checkHome(), r.ofProxy...)
	if r.isAfresh {
		notes = append(notes, afreshNote)
	}
	if names := r.sandbox.withheldEnv(&r.cmd); names != nil {
		notes = append(notes, "these of the host's variables in Env were left out, as the token does not grant them: "+
			listed(names))
	}
	for _, program := range slices.Sorted(maps.Keys(r.sandbox.omitted)) {
		if r.concerns(program, result) {
			notes = append(notes, fmt.Sprintf("%s does not get these settings of the user's, "+
				"which may hold a credential or need a path that is not granted: %s",
				cmp.Or(program, "a command"), listed(r.sandbox.omitted[program])))
		}
	}
	if result.ExitCode != 0 {
		notes = slices.Concat(notes, keyNotes(r.output.text()), r.storeNotes(r.output.text()),
			r.folderNotes(r.output.text()))
	}
	return notes
}

func listed(names []string) string {
	if len(names) > maxOmitted {
		return fmt.Sprintf("%q and %d more", names[:maxOmitted], len(names)-maxOmitted)
	}
	return fmt.Sprintf("%q", names)
}

// concerns reports whether the command seems to have used a program. Git is run so
// often that it counts only when it failed, or recorded something.
func (r *run) concerns(program string, result *Result) bool {
	words := strings.FieldsFunc(strings.Join(r.cmd.Args, " "), func(c rune) bool { return !unicode.IsLetter(c) })
	isNamed := slices.Contains(words, program)
	switch program {
	case toolchain.AnyProgram:
		return true
	case "node":
		return isNamed || slices.Contains(words, "npm") || slices.Contains(words, "npx")
	case "java":
		return isNamed || slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains([]string{"javac", "mvn", "mvnw", "gradle", "gradlew"}, word)
		})
	case "git":
		records := slices.Contains(words, "commit") || slices.Contains(words, "clone") || slices.Contains(words, "init")
		return isNamed && (records || result.ExitCode != 0) || slices.ContainsFunc(result.Changed, isGitRecord)
	}
	return isNamed
}

// isGitRecord leaves out the index, which "git status" writes too.
func isGitRecord(name string) bool {
	return strings.Contains(name, "/.git/") && !strings.HasPrefix(path.Base(name), "index")
}

// storeNotes explains pnpm's refusal of what the user installed, where its store cannot be stood in for.
func (r *run) storeNotes(output string) []string {
	if !strings.Contains(output, "ERR_PNPM_UNEXPECTED_STORE") {
		return nil
	}
	store := toolchain.NewHost(r.workspace()).PnpmStore()
	return []string{fmt.Sprintf("pnpm has a store of its own here; to share node_modules with the user, "+
		"grant a write of %q, which lets commands change what the user installs later", store+"/")}
}

// folderNotes explains a failure to use as a folder what was granted as a file, because it was absent.
func (r *run) folderNotes(output string) (notes []string) {
	says := func(complaint string) bool { return strings.Contains(output, complaint) }
	if !slices.ContainsFunc([]string{"File exists", "file exists", "EEXIST", "ot a directory", "ENOTDIR"}, says) {
		return nil
	}
	for _, root := range r.sandbox.write.Roots() {
		info, err := os.Lstat(root)
		isPlaceholder := err == nil && info.Mode().IsRegular() && info.Size() == 0 && info.ModTime().Unix() == 0
		if isPlaceholder && says(path.Base(root)) {
			notes = append(notes, fmt.Sprintf("%q was absent, so it was granted as a file; "+
				`to grant a folder, end its path with "/", which also makes it`, root))
		}
	}
	return notes
}

// keyNotes explains the failures of git that come of the user's keys and logins staying outside.
func keyNotes(output string) []string {
	says := func(complaints ...string) bool {
		return slices.ContainsFunc(complaints, func(text string) bool { return strings.Contains(output, text) })
	}
	var notes []string
	if says("failed to sign the data", "unable to sign the tag", "failed to write commit object", "user.signingkey") {
		notes = append(notes, "git is set to sign, and signing keys stay outside the sandbox; "+
			"commit outside it, or pass --no-gpg-sign if the user wants an unsigned commit")
	}
	if says("could not read Username", "could not read Password") {
		notes = append(notes, "git's credential helpers stay outside the sandbox; bind a secret to the host instead")
	}
	return notes
}
