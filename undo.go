package writlet

import "context"

func (h *Host) noteUndo(event, text string) error {
	return h.guard.Note(context.Background(), event, text)
}
