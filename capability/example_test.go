package capability_test

import (
	"fmt"
	"log"

	"github.com/writlet/writlet/capability"
)

func Example() {
	scope, err := capability.NewScope(map[string]capability.Args{
		"send_email": {"to": capability.OneOf("ops@example.com"), "body": capability.Anything().Optional()},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, args := range []string{`{"to":"ops@example.com","body":"Done."}`, `{"to":"all@example.com"}`} {
		call, err := capability.ParseCall("send_email", []byte(args))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(scope.Check(call))
	}
	// Output:
	// <nil>
	// denied: send_email: argument "to" must be {one_of: ["ops@example.com"]}; it would pass with the grant {tools: {"send_email": {args: {"to": {exact: "all@example.com"}}}}}
}
