package tools

// Mediated returns the action as a built-in tool would make it.
func Mediated(a Action) Action {
	a.builtin = true
	return a
}
