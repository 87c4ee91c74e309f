package nettool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/nettool"
)

func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "this is ", r.URL.Path)
	}))
	defer server.Close()

	state := value(os.MkdirTemp("", "state"))
	defer func() { _ = os.RemoveAll(state) }()
	w := value(writlet.Config{Home: state}.OpenWith(capability.Net("GET " + server.URL + "/v1/")))
	defer func() { _ = w.Close() }()
	ctx := w.Context(context.Background())

	client := nettool.New(w.Guard(), nettool.Config{}).Client()
	for _, path := range []string{"/v1/status", "/admin"} {
		resp, err := client.Do(value(http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)))
		if errors.Is(err, capability.ErrDenied) {
			fmt.Println(path, "is denied")
			continue
		}
		fmt.Println(string(value(io.ReadAll(resp.Body))))
		_ = resp.Body.Close()
	}
	// Output:
	// this is /v1/status
	// /admin is denied
}

func value[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
