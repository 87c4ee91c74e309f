package delegation_test

import (
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// A kind is a constraint type, as the members of a parent and of the children
// of its own type that it must accept and refuse.
type kind struct {
	name, parent, narrower, wider string
	// inside is a value that the parent allows; outside, if set, one that it
	// does not, which says that it accepts an exact child.
	inside, outside string
}

var kinds = []kind{
	{"wildcard", ``, ``, ``, `1`, ``},
	{"exact", `"value":1`, `"value":1.0`, `"value":"1"`, `1`, `2`},
	{"range", `"min":0,"max":5,"max_inclusive":false`, `"min":1,"max":4`, `"min":0,"max":5`, `1`, `5`},
	{"one_of", `"values":[1,2]`, `"values":[1]`, `"values":[1,3]`, `1`, `3`},
	{"not_one_of", `"excluded":[2]`, `"excluded":[2,3]`, `"excluded":[3]`, `1`, ``},
	{"contains", `"required":[1]`, `"required":[1,2]`, `"required":[2]`, `1`, ``},
	{"subset", `"allowed":[1,2]`, `"allowed":[1]`, `"allowed":[1,3]`, `1`, ``},
	{"all", `"constraints":[` + upToFive + `]`, `"constraints":[` + wildcard + `,` + upToFive + `]`, `"constraints":[` + wildcard + `]`, `1`, ``},
	{"any", `"constraints":[` + upToFive + `]`, `"constraints":[{"constraint_type":"exact","value":1}]`, `"constraints":[` + upToFive + `,` + wildcard + `]`, `1`, ``},
	{
		"writlet:path_set", `"roots":["/a/"],"exceptions":[{"base":"/a","pattern":"*.pem","unless":["b.pem"]}]`,
		`"roots":["/a/b/"],"exceptions":[{"base":"/a","pattern":"*.pem"}]`, `"roots":["/a/b/"]`, `"/a/b/c"`, `"/a/c.pem"`,
	},
	{"writlet:program_set", `"roots":["/a/"]`, `"roots":["/a/b/c"]`, `"roots":["/ab"]`, `"/a/b/c"`, `"/ab"`},
	{
		"writlet:url_set", `"rules":[{"host":"*.a.test"}]`, `"rules":[{"host":"b.a.test","port":443,"path":"/v1"}]`, `"rules":[{"host":"a.test"}]`,
		`"https://b.a.test/v1"`, `"https://b.a.test:8443/"`,
	},
	{"writlet:pattern", `"pattern":"/a*"`, `"pattern":"/a/*c"`, `"pattern":"/*a"`, `"/a/b/c"`, `"/b"`},
}

func constraint(kind, members string) string {
	return strings.TrimSuffix(`{"constraint_type":"`+kind+`",`+members, ",") + `}`
}

// childrenOf returns children of one type, and whether parent accepts each.
func (k kind) childrenOf(parent kind) map[string]bool {
	narrower := constraint(k.name, k.narrower)
	switch {
	case parent.name == "wildcard":
		return map[string]bool{narrower: true, constraint(k.name, k.wider): true}
	case parent.name == k.name:
		return map[string]bool{narrower: true, constraint(k.name, k.parent): true, constraint(k.name, k.wider): false}
	case k.name == "exact" && parent.outside != "":
		return map[string]bool{constraint("exact", `"value":`+parent.inside): true, constraint("exact", `"value":`+parent.outside): false}
	// The rest are refused even where they are true narrowings.
	case k.name == "exact":
		return map[string]bool{constraint("exact", `"value":`+parent.inside): false}
	case k.name == "one_of":
		return map[string]bool{constraint("one_of", `"values":[`+parent.inside+`]`): false}
	case k.name == "all" || k.name == "any":
		return map[string]bool{constraint(k.name, `"constraints":[`+constraint(parent.name, parent.parent)+`]`): false}
	}
	return map[string]bool{narrower: false}
}

func TestEveryPairOfConstraintTypes(t *testing.T) {
	verifier, key := ownFile().verifier(rawNow), must(delegation.NewKey(rawKey(2)))
	pairs := 0
	for _, parentKind := range kinds {
		parent := onX(constraint(parentKind.name, parentKind.parent))
		for _, childKind := range kinds {
			pairs++
			for child, accepted := range childKind.childrenOf(parentKind) {
				d := newDraft("", 2)
				scopes(parent, onX(child))(d)
				_, holdErr := verifier.Hold(t.Context(), must(delegation.ParseChain([]byte(strings.Join(d.sign().Chain, "~")))), key)
				scopeErr := must(capability.ParseScope([]byte(parent))).Subsumes(must(capability.ParseScope([]byte(onX(child)))))
				if want := map[bool]string{false: "4p4"}[accepted]; stepOf(holdErr) != want || (scopeErr == nil) != accepted {
					t.Errorf("%s under %s: Hold gave %v, and Subsumes %v", child, parent, holdErr, scopeErr)
				}
			}
		}
	}
	if pairs != 13*13 {
		t.Errorf("only %d pairs", pairs)
	}
}
