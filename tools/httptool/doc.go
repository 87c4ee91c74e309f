// Package httptool carries a token's authority from one HTTP service to another.
//
//   - A handler runs only for a request that a token's holder signed: for this
//     service, this tool, this method, URL and body, and once.
//   - The query and the JSON body that a handler reads are the arguments that the
//     token's constraints checked. See [Route] for what is not checked.
//   - Each request is a guarded call: approved, charged and logged. Once the handler
//     has begun it stays charged, whatever the answer.
//   - A service can call onward only under a link that its caller passed on.
//
// The server wraps a handler as a tool:
//
//	service := httptool.Service{Guard: guard, Audience: "https://billing.example.com"}
//	handler, err := service.Wrap(httptool.Route{Tool: "refund"}, refunds)
//	mux.Handle("POST /refund", handler)
//
// The client signs under the token in each request's context:
//
//	client := &http.Client{Transport: &httptool.Transport{Origin: "https://billing.example.com"}}
//	resp, err := client.Do(req)
//	err = httptool.Denied(resp)
package httptool
