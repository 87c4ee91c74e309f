// Package private lets Writlet's packages call methods of each other that are no
// part of the API, such as those that ask for no key or token.
//
// A public type embeds a [Hatch], under an unexported alias, and the methods go on
// an unexported type that wraps it:
//
//	type Files struct{ hatch }
//	type hatch = private.Hatch[privateFiles]
//	type privateFiles struct{ Of *Files }
//
// Then private.Of(files) has those methods, and no other module can import this package.
// Linters cannot follow a hatch, so each is named once: var _ = Files{hatch: hatch{}}.
package private

// A Hatch names M as the type that holds its embedder's private methods. It takes no space.
type Hatch[M any] struct{}

func (Hatch[M]) holder() (_ M) { return }

var _ = Hatch[struct{}].holder

// Of returns the private methods of v, which may be nil.
func Of[V interface{ holder() M }, M ~struct{ Of V }](v V) M { return M{Of: v} }
