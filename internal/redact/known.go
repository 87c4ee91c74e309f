package redact

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	// minKnown keeps a value such as "true" from being taken out of every text.
	minKnown = 8
	// maxKnown bounds the work for one text, in a host whose secrets keep changing.
	maxKnown = 256
)

// known holds the values of secrets, oldest first. Like the environment that they
// come from, they belong to the process.
var known struct {
	sync.RWMutex
	values []string
}

// Remember has a secret's value taken out wherever it appears from now on.
func Remember(value string) {
	value = strings.TrimSpace(value)
	if len(value) < minKnown {
		return
	}
	known.Lock()
	defer known.Unlock()
	known.values = slices.DeleteFunc(known.values, func(old string) bool { return old == value })
	known.values = append(known.values, value)
	if len(known.values) > maxKnown {
		known.values = slices.Delete(known.values, 0, 1)
	}
}

// RememberEnvironment calls [Remember] for each variable that is named as a credential is.
func RememberEnvironment() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		// One such as GOOGLE_APPLICATION_CREDENTIALS only says where the credential is.
		if namesCredential(name) && !filepath.IsAbs(value) {
			Remember(value)
		}
	}
}

func findKnown(text string) (found []span) {
	known.RLock()
	defer known.RUnlock()
	for _, value := range known.values {
		for at := 0; ; {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			found = append(found, span{at + i, at + i + len(value)})
			at += i + len(value)
		}
	}
	return found
}
