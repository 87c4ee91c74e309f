package resolve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/spelling"
	"github.com/writlet/writlet/internal/toolchain"
	"github.com/writlet/writlet/internal/urlrule"
)

// An Error is a fault in one item of a request.
type Error struct {
	// Section is the dotted path of keys that a policy file has above the item,
	// such as "files.read".
	Section, Item string
	Err           error
}

func (e *Error) Error() string { return e.Section + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Lists returns the lists of a request, by section.
func Lists(req *capability.Request) map[string]*[]string {
	return map[string]*[]string{
		"files.read": &req.Read, "files.write": &req.Write, "files.edit": &req.Edit,
		"files.deny": &req.Deny, "files.readonly": &req.ReadOnly, "files.unprotect": &req.Unprotect,
		"exec.programs": &req.Programs, "exec.toolchains": &req.Toolchains, "exec.env": &req.Env,
		"exec.sockets": &req.Sockets, "exec.publish": &req.Publish,
		"net.allow": &req.Net, "builtins": &req.Without,
	}
}

// maxPatterns is more than a token can hold. Comparing them takes quadratic time.
const maxPatterns = 1024

var itemChecks = map[string]func(string) error{
	"files.read": checkPath, "files.write": checkPath, "files.edit": checkPath, "exec.programs": checkPath,
	"files.deny": CheckPattern, "files.readonly": CheckPattern, "files.unprotect": checkPath,
	"exec.toolchains": func(name string) error { return spelling.Check("toolchain", name, toolchain.Names()) },
	"exec.env":        checkVariable,
	"exec.sockets":    checkPath,
	"exec.publish":    checkPort,
	"net.allow":       checkNetRule,
	"builtins":        func(name string) error { return CheckBuiltin(builtin.ShortName(name)) },
}

// Validate finds the faults of a request that do not depend on the machine.
func Validate(req capability.Request) error {
	if req.TTL < 0 {
		return errors.New("a lifetime must be above zero")
	}
	all := Lists(&req)
	for _, section := range slices.Sorted(maps.Keys(all)) {
		if err := checkEach(section, *all[section], itemChecks[section]); err != nil {
			return err
		}
	}
	for _, key := range []string{"deny", "readonly", "unprotect"} {
		if len(*all["files."+key]) > maxPatterns {
			return &Error{"files", key, fmt.Errorf("%s has more than the limit of %d patterns", key, maxPatterns)}
		}
	}
	if err := validateSecrets(req); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(req.Tools)) {
		if short, reserved := strings.CutPrefix(name, capability.Reserved); reserved && CheckBuiltin(short) != nil {
			return fmt.Errorf("the tool %.60q cannot have a name that begins with %q", name, capability.Reserved)
		}
	}
	return req.Limits.Err()
}

func validateSecrets(req capability.Request) error {
	names := slices.Sorted(maps.Keys(req.Secrets))
	for _, name := range names {
		if err := checkEach("secrets."+name+".hosts", req.Secrets[name], checkNetRule); err != nil {
			return err
		}
	}
	for _, name := range req.Env {
		if _, isSecret := req.Secrets[name]; isSecret {
			return &Error{"exec.env", name,
				fmt.Errorf("%.60q is also a secret, and this would show commands its real value; remove it here", name)}
		}
	}
	return checkEach("secrets", names, checkVariable)
}

func checkEach(section string, list []string, check func(string) error) error {
	for _, name := range list {
		if err := check(name); err != nil {
			return &Error{section, name, err}
		}
	}
	return nil
}

func checkPath(path string) error {
	first, _, _ := strings.Cut(path, "/")
	switch {
	case path == "":
		return errors.New(`a path is empty; write "." for the workspace`)
	case !utf8.ValidString(path) || strings.ContainsRune(path, 0):
		return fmt.Errorf("%.120q is not UTF-8 text that a path can hold", path)
	case first == "$HOME" || first == "$PWD" || strings.HasPrefix(first, "${") || first == "%USERPROFILE%":
		return fmt.Errorf(`%.120q: variables are not expanded; "~" is the home folder and "." the workspace`, path)
	case first != "~" && first != path && strings.HasPrefix(first, "~"):
		return fmt.Errorf(`%.120q: only "~/" is expanded; write the whole path, or begin a name like this with "./"`,
			path)
	}
	return nil
}

func checkVariable(name string) error {
	if before, _, assigns := strings.Cut(name, "="); assigns {
		return fmt.Errorf("%.60q is given a value; list its name alone, and set it in the host's environment", before)
	}
	if strings.Contains(name, ",") {
		return fmt.Errorf("%.60q is not a variable's name; give each name apart", name)
	}
	if name == "" || strings.ContainsAny(name, "\x00*$ ") || !utf8.ValidString(name) {
		return fmt.Errorf(`%.60q is not a variable's name; list each in full, without "$" or "*"`, name)
	}
	return nil
}

func checkPort(text string) error {
	if port, err := strconv.ParseUint(text, 10, 16); err != nil || port == 0 || fmt.Sprint(port) != text {
		return fmt.Errorf("%.60q is not a port; write a number from 1 to 65535", text)
	}
	return nil
}

func checkNetRule(rule string) error {
	_, err := urlrule.Parse(rule)
	return err
}

// CheckBuiltin returns an error unless a built-in tool has that short name.
func CheckBuiltin(short string) error {
	names := builtin.Names()
	for i, name := range names {
		names[i] = builtin.ShortName(name)
	}
	return spelling.Check("built-in tool", short, names)
}
