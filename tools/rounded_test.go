package tools_test

import (
	"encoding/json"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/tools"
)

func TestNoRoundedIntegerPasses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := strconv.FormatUint(rapid.OneOf(rapid.Uint64(), rapid.Uint64Range(1<<53-4, 1<<53+4)).Draw(t, "id"), 10)
		sent := `{"ids":[` + rapid.SampledFrom([]string{"", "-"}).Draw(t, "sign") + id + `]}`
		var decoded map[string][]float64
		if err := json.Unmarshal([]byte(sent), &decoded); err != nil {
			t.Fatal(err)
		}
		arrived, _ := json.Marshal(decoded)
		err := tools.CheckRounded(arrived)
		if err == nil && string(arrived) != sent || err != nil && math.Abs(decoded["ids"][0]) < 1<<53 {
			t.Fatalf("%s arrived as %s: %v", sent, arrived, err)
		}
	})
	for _, exact := range []string{`{"id":9007199254740993}`, `{"id":"9007199254740992"}`, `{"atoms":6.02e23}`} {
		if err := tools.CheckRounded([]byte(exact)); err != nil {
			t.Errorf("%s: %v", exact, err)
		}
	}
}
