package httptool

import "net/http"

// A response notes a handler's status, for the log, as its answer streams by.
type response struct {
	http.ResponseWriter
	status int
}

// note runs before any header is sent. A handler that relays another service's denial
// has itself run, so its answer must not pass for a denial.
func (w *response) note(status int) {
	if w.status < http.StatusOK { // an informational one is followed by another
		w.Header().Del(denialHeader)
		w.status = status
	}
}

func (w *response) WriteHeader(status int) {
	w.note(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(data []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

// Flush is for handlers that ask for an [http.Flusher].
func (w *response) Flush() { _ = w.FlushError() }

// FlushError and Unwrap are for an [http.ResponseController].
func (w *response) FlushError() error {
	w.note(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }
