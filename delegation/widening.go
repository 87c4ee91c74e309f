package delegation

import "github.com/writlet/writlet/capability"

// wideningStep returns the first part of step 4p that a child fails, once
// Subsumes has refused it. It labels that refusal and decides nothing.
func wideningStep(parent, child capability.Scope) string {
	step := "4p4"
	for _, tool := range child.Names() {
		held, ok := parent.Args(tool)
		if !ok {
			return "4p1"
		}
		asked, _ := child.Args(tool)
		step = min(step, argumentStep(held, asked))
	}
	return step
}

func argumentStep(held, asked capability.Args) string {
	_, heldOpen := held["*"]
	_, askedOpen := asked["*"]
	step := "4p4"
	for name, c := range asked {
		p, ok := held[name]
		if !ok && !heldOpen {
			return "4p2"
		}
		if ok && c.IsOptional() && !p.IsOptional() {
			step = "4p3"
		}
	}
	for name, p := range held {
		if _, kept := asked[name]; !kept && name != "*" && (askedOpen || !p.IsOptional()) {
			return "4p2"
		}
	}
	return step
}
