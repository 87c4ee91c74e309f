package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/secret"
)

// A model says where to find one endpoint, and the variable that holds its key.
type model struct {
	Key, URL string
	// Variable, and then Setting, may name another URL.
	Variable, Setting string
	// With Each, every table beneath that setting has a model, whose KeySetting names the variable.
	Each       string
	KeySetting string `yaml:"key_setting"`
}

var variableIn = regexp.MustCompile(`^(?:\{env:(\w+)\}|([A-Z][A-Z0-9_]*))$`)

// addModels grants the endpoints that the user has a key for or has named. With neither, as
// after a login, it grants the first.
func (a *Agent) addModels(models []model, settings tree) error {
	for _, m := range models {
		if m.Each == "" {
			named := cmp.Or(os.Getenv(m.Variable), settings.text(m.Setting))
			if named != "" || os.Getenv(m.Key) != "" {
				if err := a.addModel(cmp.Or(named, m.URL), m.Key); err != nil {
					return err
				}
			}
			if m.Variable != "" && !slices.Contains(a.Request.Env, m.Variable) {
				a.Request.Env = append(a.Request.Env, m.Variable)
			}
			continue
		}
		tables := settings.tables(m.Each)
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			table := tables[name]
			var key string
			if match := variableIn.FindStringSubmatch(table.text(m.KeySetting)); match != nil {
				key = match[1] + match[2]
			}
			if endpoint := table.text(m.Setting); endpoint != "" {
				if err := a.addModel(endpoint, key); err != nil {
					return err
				}
			}
		}
	}
	if len(a.Request.Net) == 0 {
		return a.addModel(models[0].URL, "")
	}
	return nil
}

func (a *Agent) addModel(endpoint, key string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return fmt.Errorf("the model's endpoint %.100q is not an HTTP URL", withoutCredentials(endpoint))
	}
	r, rule := &a.Request, u.Scheme+"://"+u.Host
	if !slices.Contains(r.Net, rule) {
		r.Net = append(r.Net, rule)
	}
	if os.Getenv(key) != "" && !slices.Contains(r.Secrets[key], rule) {
		r.Secrets[key] = append(r.Secrets[key], rule)
	}
	return nil
}

// An approval is the list in which an agent notes, by their last characters, the keys that it need not ask about.
type approval struct {
	File, Setting, Key string
	Last               int
}

// approve answers for the stand-in, which is new in each run. The user has chosen the key itself.
func (a *Agent) approve(list approval) error {
	if a.Request.Secrets[list.Key] == nil {
		return nil
	}
	settings, err := parseSettings(list.File, string(a.Files[list.File]))
	if err != nil {
		return err
	}
	standIn := secret.StandIn(list.Key)
	table, name, _ := strings.Cut(list.Setting, ".")
	settings[table] = tree{name: []string{standIn[len(standIn)-list.Last:]}}
	a.Files[list.File], err = json.Marshal(settings)
	return err
}
