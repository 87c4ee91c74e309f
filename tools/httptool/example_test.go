package httptool_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/httptool"
)

func Example() {
	const audience = "https://billing.example.com"
	state := must(os.MkdirTemp("", "state"))
	defer func() { _ = os.RemoveAll(state) }()
	w := must(writlet.Config{Home: state, Audience: audience}.OpenWith(
		capability.Tool("refund", capability.Args{"amount": capability.Range(0, 100)}),
	))
	defer func() { _ = w.Close() }()

	refunds := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	service := httptool.Service{Guard: w.Guard(), Audience: audience}
	server := httptest.NewServer(must(service.Wrap(httptool.Route{Tool: "refund"}, refunds)))
	defer server.Close()

	ctx := w.Context(context.Background())
	client := &http.Client{Transport: &httptool.Transport{Origin: server.URL, Audience: audience}}
	for _, body := range []string{`{"amount": 20}`, `{"amount": 2000}`} {
		req := must(http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/refund", strings.NewReader(body)))
		req.Header.Set("Content-Type", "application/json")
		resp, err := client.Do(req)
		if err != nil {
			panic(err)
		}
		fmt.Println(resp.Status, "denied:", httptool.Denied(resp) != nil)
		_ = resp.Body.Close()
	}
	// Output:
	// 201 Created denied: false
	// 403 Forbidden denied: true
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
