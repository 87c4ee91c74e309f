package capability_test

import (
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestNotOneOfRefusesAValueThatHoldsAnExcludedOne(t *testing.T) {
	scope := scopeOf(`{"constraint_type":"not_one_of","excluded":["admin",1,{"a":[],"b":null}]}`)
	for value, allowed := range map[string]bool{
		`"admin"`:                      false,
		`["admin"]`:                    false,
		`["user", [["\u0061dmin"]]]`:   false,
		`{"role": "admin"}`:            false,
		`{"admin": true}`:              false,
		`[{"id": 1.0e0}]`:              false,
		`[2, {"b": null, "a": []}]`:    false,
		`[9007199254740993]`:           false,
		`"administrator"`:              true,
		`["user", "1", 11, "[admin]"]`: true,
		`{"a": [], "b": null, "c": 2}`: true,
		`[]`:                           true,
	} {
		if err := scope.Check(must(capability.ParseCall("tool", []byte(`{"x": `+value+`}`)))); (err == nil) != allowed {
			t.Errorf("%s: %v", value, err)
		}
	}
}
