package mcptool

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/strictjson"
)

// maxLogged is room for a path, an address or a query, and for few files.
const maxLogged = 1 << 10

// contentIn names the arguments that may be a file's content, which someone
// else's tool does not declare: those that are long, or have a line end at any depth.
func contentIn(args []byte) (names []string) {
	members, err := strictjson.Object(args)
	if err != nil && len(args) > 0 {
		return []string{""} // with any name given, the log withholds whole what is not an object
	}
	for name, value := range members {
		if len(value) > maxLogged || hasLineEnd(value) {
			names = append(names, name)
		}
	}
	return names
}

func hasLineEnd(value []byte) bool {
	for dec := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		token, err := dec.ReadToken()
		if err != nil {
			return false
		}
		if token.Kind() == '"' && strings.ContainsAny(token.String(), "\r\n") {
			return true
		}
	}
}
