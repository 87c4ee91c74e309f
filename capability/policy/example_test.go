package policy_test

import (
	"fmt"
	"log"
	"os"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func Example() {
	p, err := policy.Parse("policy.yaml", []byte(`net: {allow: ["*.example.com"]}`))
	if err != nil {
		log.Fatal(err)
	}
	root, err := p.Resolve(os.TempDir())
	if err != nil {
		log.Fatal(err)
	}
	child, err := policy.Narrow(root, capability.Net("docs.example.com"), os.TempDir())
	fmt.Println(child.Effects().Net, err)
	_, err = policy.Narrow(root, capability.Net("example.org"), os.TempDir())
	fmt.Println(err)
	// Output:
	// [docs.example.com] <nil>
	// denied: delegating net: "example.org" is not within the parent's ["*.example.com"]
}

func ExampleParse() {
	_, err := policy.Parse("policy.yaml", []byte("files:\n  write: [src]\n  denny: [src/keys]\n"))
	fmt.Println(err)
	// Output: policy.yaml: line 3, column 3: unknown key "denny" under "files"; did you mean "deny"?
}

func ExampleDiff() {
	var sides [2]policy.Authority
	for i, text := range []string{`net: {allow: "GET https://example.com/"}`, `net: {allow: "https://example.com/"}`} {
		p, err := policy.Parse("policy.yaml", []byte(text))
		if err == nil {
			sides[i], err = p.Authority(os.TempDir())
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	gained, _ := policy.Diff(sides[0], sides[1])
	for _, change := range gained {
		fmt.Printf("%s %s, as in %s\n", change.Name, change.Detail, change.Example.Args)
	}
	// Output: net "https://example.com", as in {"method":"POST","url":"https://example.com/"}
}
