package printable

import (
	"encoding/json"
	"testing"
)

func TestText(t *testing.T) {
	in := "é \"ok\" \\ \x1b[2J\n\u202e\u009b\xff"
	if got, want := Text(in), `é "ok" \ \x1b[2J\n\u202e\u009b\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestJSON(t *testing.T) {
	in := "é\u202e\u009b\U000e0041"
	data := JSON([]byte(`"` + in + `"`))
	if want := `"é\u202e\u009b\udb40\udc41"`; string(data) != want {
		t.Errorf("got %s, want %s", data, want)
	}
	var back string
	if err := json.Unmarshal(data, &back); err != nil || back != in {
		t.Errorf("it reads back as %q, %v", back, err)
	}
}
